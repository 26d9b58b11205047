"""One conversation over time: each request, and what became of each block. Read from the store."""

from collections import Counter

from msgspec import Struct

from hotset.core.history import REF, Voice, without_reminders
from hotset.core.pins import EVICT, PIN
from hotset.core.planner import THRASHING
from hotset.core.policy import Source
from hotset.core.records import Cause, Edit, Record, State, StepPlan
from hotset.core.text import shorten
from hotset.core.tokens import count_tokens
from hotset.core.tools import LABEL_CHARS
from hotset.store.lineage import Arrival, Lineage
from hotset.store.sql import Store, decode, storable
from hotset.store.steering import is_fixed

GONE = "gone"
"""Beside the states of an edit: the client no longer sends the block."""
_DROPPED = "the client dropped it, by a rewind or a compaction of its own"
_TAKEN_OVER = ("the latest plan", "rules or a skill", "its path is pinned")
_OWN_KIND = (Source.READ, Source.EDIT, Source.SEARCH, Source.COMMAND, Source.RECALL)
_OWN = "tenant = ? AND conversation = ?"


class Moment(Struct):
    """One answered request. Sizes are in the provider's tokens."""

    at: float
    step: int
    sent: int
    without: int
    head: int
    budget: int
    ratio: float
    cause: Cause | None
    saved: float | None
    recalls: int
    rereads: int
    thinking_dropped: int


class Change(Struct):
    request: int
    """An index into the timeline's requests."""
    state: str
    tokens: int
    why: str = ""


class Block(Struct):
    """Sizes are in our own tokens, which a request's ratio turns into the provider's."""

    ref: str
    step: int
    voice: str
    kind: str
    label: str
    tokens: int
    pin: str | None
    """Why the engine holds it."""
    steered: str | None
    changes: list[Change]
    fixed: bool
    """Pinning and evicting do not apply to it."""
    recalled: int = 0
    why: str = ""
    """Of its latest state."""

    @property
    def state(self) -> str:
        return self.changes[-1].state


class Timeline(Struct):
    requests: list[Moment]
    blocks: list[Block]
    warnings: list[str]
    stand_ins: dict[tuple[str, int], str]
    """What was sent in a block's place, by its ref and the request that first sent that."""


def timeline(store: Store, conversation: str) -> Timeline:
    # The ledger is read first, as a row there means that its record and blocks are saved.
    query = f"""SELECT record, at, tokens_sent, cost_without - cost, recalls, rereads,
        thinking_dropped FROM ledger WHERE {_OWN} AND record IS NOT NULL ORDER BY at"""
    charges = store.rows(query, conversation)
    records = _records(store, conversation, {row[0] for row in charges})
    answered = [(records[key], rest) for key, *rest in charges if key in records]
    answered = [entry for entry in answered if not entry[0].side] or answered
    blocks, arrivals = _blocks(store, conversation)
    lineage = Lineage(records, arrivals)
    warnings = answered[-1][0].warnings if answered else ()
    built = Timeline([], [], [f"Thrashing. {w}" if w == THRASHING else w for w in warnings], {})
    for record, charge in answered:
        for ref in lineage.move_to(record) & blocks.keys():
            _note(blocks[ref], lineage, built)
        built.requests.append(_moment(record, *charge))
    built.blocks = [block for block in blocks.values() if block.changes]
    _explain(built)
    return built


def _records(store: Store, conversation: str, charged: set[str]) -> dict[str, Record]:
    rows = store.rows(f"SELECT key, data FROM records WHERE {_OWN}", conversation)
    records = {key: decode(data, Record) for key, data in rows}
    # A conversation that its client does not name gets its name only with the first reply.
    return records | {
        key: found for key in charged - records.keys() if (found := store.record(key))
    }


def _blocks(store: Store, conversation: str) -> tuple[dict[str, Block], list[Arrival]]:
    query = f"""SELECT ref, record, step, voice, source, label, tokens, pin,
        CASE WHEN voice IN ('user', 'reply', 'system') THEN data END
        FROM blocks WHERE {_OWN} ORDER BY at, position"""
    steering, blocks, arrivals = store.steering(conversation), {}, []
    for ref, record, step, voice, source, label, tokens, pin, data in store.rows(
        query, conversation
    ):
        kind = source if source in _OWN_KIND else "other"
        if data is not None:
            text = decode(data, list)[0]
            label = storable(shorten(without_reminders(text) or text, LABEL_CHARS))
            kind = "reply" if voice == Voice.REPLY else "prompt"
        held = None if pin == "pinned by you" else pin
        steered = steering.get(ref)
        blocks[ref] = Block(ref, step, voice, kind, label, tokens, held, steered, [], is_fixed(pin))
        arrivals.append(Arrival(ref, record, step, voice))
    return blocks, arrivals


def _moment(record: Record, at: float, sent: int, saved: float | None, *counts: int) -> Moment:
    # The ledger adds up hidden rounds, which are no one prompt's size.
    measured = not counts[0] and record.size and sent
    ratio = sent / record.size if measured else record.ratio
    size, original, head = (round(n * ratio) for n in (record.size, record.original, record.head))
    return Moment(
        at, record.step, size, original, head, record.budget, ratio, record.cause, saved, *counts
    )


def _note(block: Block, lineage: Lineage, built: Timeline) -> None:
    request, text = len(built.requests), None
    if block.ref in lineage.edits:
        step, edit = lineage.edits[block.ref]
        plan = lineage.plans[step]
        text = edit.text or plan.fold or ""
        change = Change(request, edit.state, _tokens_left(edit, plan), edit.why)
    elif lineage.present[block.ref] > 0:
        change = Change(request, State.WHOLE, block.tokens)
    else:
        change = Change(request, GONE, 0, _DROPPED)
    last = block.changes[-1] if block.changes else Change(request, GONE, 0)
    if (last.state, last.tokens) != (change.state, change.tokens):
        block.changes.append(change)
        if text is not None:
            built.stand_ins[block.ref, request] = text


def _tokens_left(edit: Edit, plan: StepPlan) -> int:
    """A folded step's lines in the manifest are shared out by how much of each piece they show."""
    if edit.text or not plan.fold:
        return count_tokens(edit.text) if edit.text else 0

    def weight(member: Edit) -> int:
        return 1 + sum(end - start for start, end in member.shown) + len(member.names) // 4

    return count_tokens(plan.fold) * weight(edit) // sum(map(weight, plan.edits.values()))


def _explain(built: Timeline) -> None:
    later, rewrites = [], 0
    for moment in reversed(built.requests):
        later.append(rewrites)
        rewrites += bool(moment.cause)
    labels = {block.ref: block.label for block in built.blocks}
    recalled, held = Counter[str](), set[tuple[str, str]]()
    for block in reversed(built.blocks):
        if block.kind == Source.RECALL and (ref := REF.search(block.label)):
            recalled[ref[0]] += block.voice == Voice.RESULT
            block.label = f"Recall of {labels.get(ref[0], ref[0])}"
        if block.pin in _TAKEN_OVER:
            claim = (block.pin, block.label.split()[0] if "plan" in block.pin else block.label)
            block.pin = None if claim in held else block.pin
            held.add(claim)
        block.recalled = recalled[block.ref]
        block.why = _why(block, later[-1 - block.changes[-1].request])


def _why(block: Block, rewrites: int) -> str:
    if block.state != State.WHOLE:
        waiting = block.steered == PIN and block.state != GONE
        return (
            "pinned by you: it comes back with the next request"
            if waiting
            else block.changes[-1].why
        )
    if block.steered == PIN:
        return "pinned by you"
    if block.steered == EVICT:
        return "evicted by you: it leaves with the next request, unless a stub would be as long"
    if block.pin:
        return f"held: {block.pin}"
    if not rewrites:
        return "nothing has been rewritten since it came, which keeps the prompt cache warm"
    return (
        f"outlasted {rewrites} rewrite{'s' * (rewrites > 1)}: worth keeping, or too costly to cut"
    )
