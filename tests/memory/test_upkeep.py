"""Updates, expiry, metadata and async calls."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from hotset import HotsetError, Memory

PAST, FUTURE = "2001-01-01", timedelta(days=1)


def texts(found):
    return [each.text for each in found]


def test_an_update_erases_the_old_text_and_keeps_the_rest(plain):
    old = plain.add("The door code is 1111", source="mail", metadata={"site": "north"})

    new = plain.update(old, "The door code is 2222")

    assert plain.get(old) is None and plain.search("1111") == []
    (hit,) = plain.search("door code", where={"site": "north"})
    assert (hit.id, hit.text, hit.source) == (new, "The door code is 2222", "mail")
    assert plain.get(plain.update(new, "the door code is 2222.")).text == "the door code is 2222."
    moved = plain.update(new, metadata={"site": "south"}, expires=FUTURE)
    assert plain.get(moved).expires and not plain.search("door", where={"site": "north"})
    assert plain.get(plain.update(moved, expires="never")).expires is None


def test_a_refused_update_changes_nothing(plain):
    id = plain.add("Lunch is at noon")
    for arguments, options, cause in [
        (("nosuchid", "x"), {}, "has that id"),
        ((id, "x"), {"scope": "user:bo"}, "has that id"),
        ((id, " "), {}, "empty"),
        ((id,), {"metadata": {"a": [1]}}, "a string, a number"),
        ((id,), {"metadata": {"a": float("nan")}}, "a string, a number"),
        ((id,), {"metadata": {1: "a"}}, "must be strings"),
        ((id,), {"metadata": "a=1"}, "are dicts"),
        ((id,), {"metadata": {"a": "x" * 9_000}}, "at most"),
        ((id,), {"expires": "soon"}, "not a time"),
    ]:
        with pytest.raises(HotsetError, match=cause):
            plain.update(*arguments, **options)
    assert texts(plain.records()) == ["Lunch is at noon"]


def test_what_has_expired_is_never_read_and_is_then_erased(plain):
    plain.add("The desk is 4A", at="2000-01-01", key="desk", expires=FUTURE)
    gone = plain.add("The desk is 9Z", at="2000-06-01", key="desk", expires=PAST)

    assert [(hit.text, hit.replaced) for hit in plain.search("desk")] == [("The desk is 4A", False)]
    assert plain.get(gone) is None and texts(plain.records()) == ["The desk is 4A"]
    plain.flush()
    assert plain.forget(everything=True) == 1


@pytest.mark.parametrize("longer", [None, datetime(2999, 1, 1, tzinfo=UTC)])
def test_a_repeat_keeps_the_longer_life_and_only_an_update_shortens_it(plain, longer):
    for expires in (FUTURE, longer, PAST):
        id = plain.add("The desk is 4A", expires=expires)
    assert plain.get(id).expires == longer
    assert (
        plain.get(plain.update(plain.add("Desk", expires=FUTURE), "The desk is 4A")).expires
        == longer
    )
    assert plain.get(plain.update(id, expires=PAST)) is None


def test_filters_on_metadata_apply_before_the_budget(plain):
    for n in range(60):
        plain.add(
            f"Refund {n} was paid", metadata={"n": n, "odd": bool(n % 2), "team": f"t{n % 3}"}
        )

    assert texts(plain.search("refund", 8, where={"n": 1.0})) == ["Refund 1 was paid"]
    wanted = {"odd": True, "team": ["t0", "t1"]}
    assert len(plain.search("refund", where=wanted)) == len(list(plain.records(where=wanted))) == 20
    assert plain.search("refund", where={"n": "1"}) == plain.search("refund", where={"n": []}) == []
    assert plain.recall("refund", where={"n": 7}).count("Refund") == 1
    assert plain.search("refund 7")[0].metadata == {"n": 7, "odd": True, "team": "t1"}
    assert plain.forget(where={"odd": False}) == 30


def test_metadata_expiry_and_the_profile_outlast_an_export(plain, tmp_path):
    plain.add("The desk is 4A", metadata={"floor": 4, "open": "7"}, expires="2999-01-01")
    plain.add("The desk was 9Z", expires=PAST)
    plain.set_profile("Always answer in French.")
    with (tmp_path / "all.jsonl").open("wb") as file:
        assert plain.export(file) == 2

    with Memory(":memory:", embedder=None) as other:
        other.import_(tmp_path / "all.jsonl")
        assert list(other.records(tier="all")) == list(plain.records(tier="all"))


async def test_async_calls_run_side_by_side(plain):
    ids = await asyncio.gather(*(plain.aadd(f"Order {n} is late") for n in range(5)))
    new = await plain.aupdate(ids[0], "Order 0 has come")

    assert len(await plain.asearch("order")) == 5 and "has come" in await plain.arecall("order")
    assert await plain.aforget(new) == 1 and await plain.aget(new) is None


def test_yesterday_finds_yesterday_and_not_the_word(plain):
    now = datetime.now(UTC).astimezone()
    noon = now.replace(hour=12)
    plain.add("User: Yesterday I talked about the sofa", at=noon - timedelta(days=30))
    plain.add("User: I talked about the kettle", at=noon - timedelta(days=2))
    plain.add("User: The lamp is broken", at=noon - timedelta(days=1))
    plain.add("User: The van is booked", at=now)

    assert texts(plain.search("What did I say yesterday?")) == ["User: The lamp is broken"]
    assert plain.search("What did we talk about yesterday?")[0].text == "User: The lamp is broken"


@pytest.mark.parametrize("message", ["thanks", "Thank you so much!", "ok, got it", "👍", "谢谢"])
def test_small_talk_recalls_nothing(memory, message):
    memory.add(f"User: {message} The dog is Rex")
    assert memory.recall(message) == ""
    assert "Rex" in memory.recall(f"{message} And my pet?")


def test_a_later_fact_of_the_same_shape_is_found_with_no_shared_keyword(plain):
    plain.add("User: I work at Acme", at="2026-01-01")
    plain.add("User: The train leaves at noon", at="2026-02-01")
    plain.add("User: I started at Spotify", at="2026-03-01")
    found = texts(plain.search("Where do I work?"))
    assert found == ["User: I work at Acme", "User: I started at Spotify"]


def test_an_update_is_found_by_the_old_name_in_it_and_in_a_script_with_no_spaces(plain):
    plain.add("I work at Acme", at="2026-01-01")
    plain.add("I left Acme for Globex", at="2026-03-01")
    plain.add("我住在北京", at="2026-01-01")
    plain.add("我现在住在上海", at="2026-03-01")

    assert "I left Acme for Globex" in [hit.text for hit in plain.search("Where do I work?")]
    assert plain.search("我住在哪里")[0].text == "我现在住在上海"


def test_short_statements_outrank_long_replies_but_for_the_best_match(plain):
    for n in range(8):
        plain.add(f"User: My budget for trip {n} is {n}00 euros", thread="t")
        advice = f"Plan the budget of trip {n} with care, and keep the receipts. " * 60
        plain.add(f"Assistant: {advice}" + "Take the funicular. " * (n == 3), thread="t")

    assert sum(text.startswith("User") for text in texts(plain.search("trip budget", 600))) == 8
    assert "funicular" in plain.search("trip budget funicular", 300)[0].text
