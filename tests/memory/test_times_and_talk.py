"""The ways in which customers name a day or say goodbye, and a builder's slips."""

from datetime import UTC, datetime, timedelta

import pytest

from hotset import HotsetError, Memory
from hotset.memory.smalltalk import is_small_talk

TOLD = {0: "gift card", 1: "router", 2: "invoice", 3: "address", 10: "newsletter"}


def ago(days):
    return datetime.now().astimezone() - timedelta(days=days)


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("What about the day before yesterday?", [2]),
        ("Qu'est-ce qu'on a dit hier ?", [1]),
        ("ten days ago", [10]),
        ("a couple of days ago", [2]),
        ("an hour ago", [0]),
        ("in the last three days", [0, 1, 2, 3]),
        ("What did I ask on {weekday}?", [3]),
        ("last {weekday}", [3]),
        ("Are you open on {weekday}?", []),
        ("Wer ist hier?", []),
    ],
)
def test_a_named_time_finds_what_was_said_then(plain, query, days):
    for back, text in TOLD.items():
        plain.add(text, at=ago(back) + timedelta(seconds=5 if back else 0))

    hits = plain.search(query.format(weekday=f"{ago(3):%A}"))

    assert {hit.text for hit in hits} == {TOLD[back] for back in days}


def test_a_time_alone_is_not_searched_by_meaning(memory):
    memory.add("router", at=ago(1))
    memory.add("Yesterday, by the Beatles", at=ago(40))

    assert [hit.text for hit in memory.search("yesterday")] == ["router"]


@pytest.mark.parametrize(
    "text", ["Thanks, have a nice day", "That worked, thanks", "no worries", "Thanksss", "will do"]
)
def test_goodbyes_are_small_talk(text):
    assert is_small_talk(text)


@pytest.mark.parametrize("text", ["Thanks, and my refund?", "Sorry, what worked?", "It works"])
def test_a_request_beside_them_is_not(text):
    assert not is_small_talk(text)


def test_a_lifetime_in_seconds_is_refused_and_never_is_taken(plain):
    with pytest.raises(HotsetError, match=r"timedelta\(seconds=3600\)"):
        plain.add("The code is 1234", expires=3600)
    assert plain.get(plain.add("The code is 1234", expires="never")).expires is None
    stamp = datetime(2100, 1, 1, tzinfo=UTC)
    assert plain.get(plain.add("Soon", expires=stamp.timestamp())).expires == stamp


@pytest.mark.parametrize("method", ["add", "search", "recall", "get", "forget"])
def test_what_is_no_string_is_refused_by_name(plain, method):
    with pytest.raises(HotsetError, match="must be a string, and is a list"):
        getattr(plain, method)(["a"])


async def test_async_with_opens_and_closes(path):
    async with Memory(path, embedder=None) as memory:
        id = await memory.aadd("The dog is Rex")
        assert (await memory.aget(id)).text == "The dog is Rex"
