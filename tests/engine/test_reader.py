"""A body that continues an earlier one reads as it would with nothing remembered."""

import json
import random

import pytest

from hotset import Window, wire
from hotset.base import jsonio
from hotset.errors import BadRequest
from hotset.integrations import items
from hotset.wire.reader import Reader
from tests.engine.mutation import corrupted
from tests.engine.rig import read, seeds
from tests.providers import APIS, Agent, file_text

SPELLINGS = [{}, {"indent": 1}, {"separators": (",", ":"), "sort_keys": True}]


def understood(reader, body, format):
    try:
        request = reader.read(body, format)
    except BadRequest:
        return None
    fields = {key: jsonio.loads(raw) for key, raw in request.fields.items()}
    history = request.history
    return (
        (fields, request.options, request.head),
        [message.data for message in history.messages],
        [*history.points_backwards()],
        [(piece.ref, piece.action) for step in history.steps for piece in step.pieces],
        history.tokens_without_hotset,
    )


def conversation(api, reads=4):
    agent = Agent("", api).say("Review it.")
    for n in range(reads):
        read(agent, f"m{n}", 900)
    return agent


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("api", APIS)
def test_growth_rewinds_edits_and_damage(api, seed, spelling):
    agent, chance, reader = conversation(api), random.Random(seed), Reader()
    for step in range(25):
        match chance.randrange(6):
            case 0:
                del agent.history[max(len(agent.history) - 4, 1) :]
            case 1:
                agent.extra = {"temperature": step}
            case 2:
                agent.say("A lone \ud83d." if step > 15 else f'Quote "messages": [{step}].')
            case _:
                read(agent, f"n{step}", chance.choice([5, 900]))
        body, format = json.dumps(agent.body(), **spelling).encode(), wire.FORMATS[api]
        for sent in (body, body[:-300] + corrupted(body[-300:], chance), corrupted(body, chance)):
            assert understood(reader, sent, format) == understood(Reader(), sent, format)


def test_only_the_end_of_a_sequel_is_read(monkeypatch):
    agent, reader, scanned = conversation("messages", 40), Reader(), []
    reader.read(json.dumps(agent.body()).encode(), wire.MESSAGES)
    read(agent, "new", 900)
    body, members = json.dumps(agent.body()).encode(), jsonio.members
    monkeypatch.setattr(jsonio, "members", lambda data: scanned.append(data) or members(data))

    assert len(reader.read(body, wire.MESSAGES).history.messages) == len(agent.history)
    assert 0 < sum(map(len, scanned)) < len(body) / 10


def test_step_whose_cache_mark_has_moved_keeps_its_pieces_and_one_copy_of_its_text():
    agent, reader = conversation("messages"), Reader()
    marked = reader.read(json.dumps(agent.body()).encode(), wire.MESSAGES).history.steps[-1]
    read(agent, "new", 900)

    step = reader.read(json.dumps(agent.body()).encode(), wire.MESSAGES).history.steps[-2]

    assert marked.messages[-1].marks and not step.messages[-1].marks
    assert step.results[0] is marked.results[0]
    assert step.results[0].block is step.messages[-1].blocks[0]


def test_tenants_share_the_readers_room_and_none_of_its_histories(monkeypatch):
    monkeypatch.setattr("hotset.wire.reader.REMEMBERED_BYTES", 1)
    body, shared = json.dumps(conversation("messages").body()).encode(), Reader()
    ana, ben = shared.for_tenant("ana"), shared.for_tenant("ben")

    def opening(reader):
        return reader.read(body, wire.MESSAGES).history.messages[0]

    first = opening(ana)
    assert opening(ana) is first
    assert opening(ben) is not first
    assert opening(ana) is not first, "Ben's history has taken all the room"


def test_a_small_request_does_not_push_out_a_history_that_fills_the_room(monkeypatch):
    monkeypatch.setattr("hotset.wire.reader.ANALYSED_BYTES", 5_000)
    reader, body = Reader(), json.dumps(conversation("messages").body()).encode()
    step = reader.read(body, wire.MESSAGES).history.steps[1]
    lines = step.pieces[-1].rows

    reader.read(b'{"messages": [{"role": "user", "content": "A title?"}]}', wire.MESSAGES)

    assert len(body) > 5_000 and step.pieces[-1].rows is lines


def test_another_field_of_that_name_is_not_taken_for_the_messages():
    body = conversation("chat").body()
    plain, other = json.dumps(body), [{"role": "user", "content": "Other."}]
    nested = json.dumps({"metadata": {"messages": body["messages"]}} | body)
    moved_on = json.dumps({"metadata": {"messages": body["messages"]}} | body | {"messages": other})
    twice = f'{plain[:-1]}, "messages": {json.dumps(other)}}}'
    for first, second in ((nested, moved_on), (plain, twice)):
        reader = Reader()
        reader.read(first.encode(), wire.CHAT)

        assert understood(reader, second.encode(), wire.CHAT)[1] == other


def test_of_objects_only_new_and_changed_ones_are_encoded():
    history = [items.item("user", items.text("Review it."))]
    for n in range(40):
        history += [items.item("assistant", items.call(f"c{n}", "Read", {}))]
        history += [items.result(f"c{n}", file_text(n, 20))]
    reader, format, encoded = Reader(), items.format_for("claude", responses=False), []

    def follow():
        encoded.clear()
        return reader.follow(
            {}, history, lambda n: encoded.append(n) or jsonio.dumps(history[n]), format
        )

    follow()
    history[70]["content"][0]["content"] = "Changed in place."
    history.append(items.item("user", items.text("Go on.")))

    assert follow().history.messages[70].blocks[0].text == "Changed in place."
    assert {70, 81} <= set(encoded) and len(encoded) < 12


def test_a_window_that_sees_no_replies_archives_each_piece_once(monkeypatch):
    agent, window, saved = conversation("chat"), Window(), []
    store, save = window.manager.store, window.manager.store.save_blocks
    monkeypatch.setattr(
        store, "save_blocks", lambda *given: saved.extend(given[-1]) or save(*given)
    )
    for n in range(5):
        read(agent, f"new{n}", 100)
        window.pack(agent.body())

    assert [piece.ref for piece, _ in saved] == [block.ref for block in window.report.blocks]
