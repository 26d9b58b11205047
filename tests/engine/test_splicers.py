"""A splicer's result depends on the stream's bytes, and never on how they arrive."""

import json
import random
from contextlib import suppress

import pytest

from hotset.session.events import MALFORMED
from hotset.session.rounds import NOT_FOUND
from hotset.wire.sse import Decoder
from tests.engine.mutation import chunks, corrupted, mutated
from tests.engine.rig import RECALL, Rig, seeds, splice
from tests.providers import APIS, Call, Reply
from tests.providers.server import frame

WORDS = ["", "Yes.", "naïve 漢字 🙂", "a\n\nb\r\n\r\n", "data: [DONE]", "\ud800", "\u2028\x85"]


def begun(api):
    rig = Rig(api)
    return rig, rig.begin(rig.agent(stream=True).say("Hi."))


def events_of(rig, exchange, reply):
    rig.model.queued = [reply]
    whole = rig.model(json.loads(exchange.body()))
    return whole, list(rig.model.rules.events(rig.seen, whole))


def random_reply(chance, names):
    calls = [Call(name, {"grep": chance.choice(WORDS)}) for name in names]
    return Reply(chance.choice(WORDS), chance.choice([None, *WORDS]), calls)


def spliced(exchange, streams, split):
    splicer, shown, replies = exchange.format.splicer(exchange.request), [], []
    for stream in streams:
        shown.append(splice(splicer, split(stream)))
        replies.append(splicer.reply())
    merged = None
    if all(replies):
        calls = [
            [b for m in exchange.format.said_in(r, exchange.request) for b in m.blocks if b.name]
            for r in replies
        ]
        hidden = [[at for at, call in enumerate(each) if call.name == RECALL] for each in calls]
        merged = exchange.format.merge(replies, hidden, NOT_FOUND)
    return b"".join(shown) + (splicer.ending(merged) if merged else b""), replies


def decoded(stream):
    return [event.data for event in Decoder().feed(stream)]


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("api", APIS)
def test_result_is_the_same_however_the_stream_is_chunked_and_its_lines_end(api, seed):
    (rig, exchange), chance = begun(api), random.Random(seed)
    last = chance.sample(["Read", "hot", RECALL, f"{RECALL}_2"], chance.randrange(4))
    rounds = [events_of(rig, exchange, random_reply(chance, names)) for names in ([RECALL], last)]
    streams = [b"".join(map(frame, events)) for _, events in rounds]

    shown, replies = spliced(exchange, streams, lambda stream: [stream])

    echoes = [
        [exchange.format.echo(r, exchange.request) for r in rs]
        for rs in (replies, (w for w, _ in rounds))
    ]
    assert echoes[0] == echoes[1]
    assert f'"{RECALL}"'.encode() not in shown
    for old, new in [(b"\n", b"\n"), (b"\n", b"\r\n"), (b"\n", b"\r"), (b"\n\n", b"\n\r\n")]:
        respelt = [stream.replace(old, new) for stream in streams]
        whole = spliced(exchange, respelt, lambda stream: [stream])
        assert spliced(exchange, respelt, lambda stream: chunks(stream, chance)) == whole
        assert (decoded(whole[0]), whole[1]) == (decoded(shown), replies)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("api", APIS)
def test_damaged_stream_raises_only_what_the_relay_reports(api, seed):
    (rig, exchange), chance, finished = begun(api), random.Random(seed), 0
    _, events = events_of(
        rig, exchange, Reply("Yes.", "Hmm.", [Call(RECALL), Call("Read", {"a": 1})])
    )

    def outcome(stream, split):
        with suppress(*MALFORMED):
            return spliced(exchange, [stream], split)

    for _ in range(60):
        damaged = b"".join(
            b"data: %b\n\n" % json.dumps(e).encode() for e in mutated(events, chance)
        )
        stream = chance.choice([damaged, corrupted(b"".join(map(frame, events)), chance)])
        whole = outcome(stream, lambda stream: [stream])
        assert (
            outcome(stream, lambda stream: [stream[:99], stream[99:]][: 1 + (len(stream) > 99)])
            == whole
        )
        finished += bool(whole and whole[1][0])

    assert finished


def block(index, start, *deltas, **stop):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index, **stop}


def messages_stream(*events):
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}
    start = {"type": "message_start", "message": {"content": []}}
    return b"".join(map(frame, [start, *events, ending, {"type": "message_stop"}]))


@pytest.mark.parametrize("name", ["Read", RECALL])
def test_incomplete_block_is_no_part_of_the_reply_and_the_next_takes_its_index(name):
    call = {"type": "tool_use", "id": "a", "name": name, "input": {}}
    cut = list(block(0, call, {"type": "input_json_delta", "partial_json": '{"'}, incomplete=True))
    _, exchange = begun("messages")
    rest = [*block(0, {"type": "fallback"}), *block(1, {"type": "text", "text": "Hi."})]

    shown, (reply,) = spliced(exchange, [messages_stream(*cut, *rest)], lambda stream: [stream])
    _, (stopped,) = spliced(exchange, [messages_stream(*cut)], lambda stream: [stream])

    assert decoded(shown)[1:-2] == (cut if name == "Read" else []) + rest
    assert [part["type"] for part in reply["content"]] == ["fallback", "text"]
    assert stopped["content"] == []


def test_compaction_delta_holds_the_whole_summary():
    deltas = [
        {"type": "compaction_delta", "content": text} for text in ("So far", "So far, so good")
    ]
    stream = messages_stream(*block(0, {"type": "compaction", "content": None}, *deltas))

    _, (reply,) = spliced(begun("messages")[1], [stream], lambda stream: [stream])

    assert reply["content"] == [{"type": "compaction", "content": "So far, so good"}]


def test_usage_in_the_chunk_with_the_last_words_reaches_the_client():
    _, exchange = begun("chat")
    choice = {"index": 0, "delta": {"content": "Hi."}, "finish_reason": "stop"}
    chunk = {"id": "a", "choices": [choice], "usage": {"prompt_tokens": 9}}
    splicer = exchange.format.splicer(exchange.request)

    words, finish, _ = decoded(
        splice(splicer, [frame(chunk), frame("[DONE]")]) + splicer.ending(None)
    )

    assert words["choices"][0]["delta"] == {"content": "Hi."}
    assert (finish["choices"][0]["finish_reason"], finish["usage"]) == ("stop", chunk["usage"])
