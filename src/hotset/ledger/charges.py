"""What a request cost, and what it would have cost without hotset.

The first is the provider's own usage. The second is an estimate: the client's request, priced as
if the cache had been as warm for it as it was for ours. Near its window the client would have
summarised its history, so the estimate pays for that summary and goes on from it.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hotset.base.prices import Usage, cost
from hotset.core.prompt.compaction import SUMMARY_TOKENS
from hotset.core.prompt.decisions import Record

CACHE_GRAIN = 2048
"""Providers cache in blocks, so a read may fall this far short of the prefix."""
TELLING_TOKENS = 200
LIKELY_SKEW = 1.25
"""A larger difference between new text and the whole prompt is put down to an image."""
RESENT_SHARE = 0.8
"""A request sent again that read this much would have found the client's own in the cache too."""


class Charge(Struct, frozen=True):
    """One row of the ledger. Money is in dollars, and None where the model has no known price."""

    conversation: str
    record: str | None
    at: float
    model: str
    tokens_sent: int
    """Over all rounds, hidden ones too."""
    tokens_without: int
    cache_read: int
    cache_write: int
    output: int
    cost: float | None
    cost_without: float | None
    read_cost: float | None
    rewrites: int = 0
    rewrite_cost: float | None = 0.0
    recalls: int = 0
    recall_cost: float | None = 0.0
    rereads: int = 0
    thinking_dropped: int = 0
    unmanaged: int = 0
    estimated: int = 0
    """The provider gave no usage, or hotset only watched."""
    thrashing: int = 0


def expected_usage(tokens: int, cached: int, lifetime: float, long: bool) -> Usage:
    if not lifetime:
        return Usage(input=tokens)
    fresh = tokens - cached
    return Usage(cache_read=cached, cache_write=0 if long else fresh, cache_write_1h=fresh * long)


def resized(usage: Usage, tokens: int, read: int, long: bool | None = None) -> Usage:
    """Another prompt, whose uncached part is billed in the way that this one's was."""
    fresh = max(tokens - read, 0)
    if not usage.cache_write + usage.cache_write_1h:
        return Usage(fresh, min(read, tokens), output=usage.output, tier=usage.tier)
    plain = min(usage.input, fresh)
    long = usage.cache_write_1h > usage.cache_write if long is None else long
    written = fresh - plain
    short = 0 if long else written
    return Usage(plain, min(read, tokens), short, written * long, usage.output, usage.tier)


def _scale_of_new_text(usage: Usage, record: Record, before: Record | None) -> float:
    """What left is like what has just come, and unlike the stubs and outlines in its place."""
    ratio = usage.prompt / record.size
    if not before or record.cause or record.size <= before.size:
        return ratio
    theirs, ours = usage.prompt - before.size * record.ratio, record.size - before.size
    scale = (theirs + ratio * TELLING_TOKENS) / (ours + TELLING_TOKENS)
    return min(max(scale, ratio / LIKELY_SKEW), ratio * LIKELY_SKEW)


def usage_without(
    usage: Usage, record: Record, before: Record | None, *, expired: bool, long: bool | None
) -> Usage:
    """`expired` and `long` describe the cache as the client itself asked for it."""
    if record.size == record.baseline and not record.long_head and not record.cause:
        return usage
    ratio, read = usage.prompt / record.size, usage.cache_read
    scale = _scale_of_new_text(usage, record, before)
    tokens = usage.prompt + round((record.baseline - record.size) * scale)
    new = round((record.original - before.original) * ratio) if before else 0
    cached = read or usage.cache_write or usage.cache_write_1h
    if is_summarised(record, before):
        read = 0 if expired or not cached else round(record.head * ratio)
    elif not before and read >= usage.prompt * RESENT_SHARE:
        read += tokens - usage.prompt
    elif expired and record.long_head:
        read = 0
    elif before and not expired and record.cause:
        # What a rewrite missed is charged to the rewrite, though the provider may have lost it.
        read = max(read, tokens - new) if cached or record.cached else read
    elif before and not expired and cached:
        as_planned = read >= record.cached * ratio * 0.9 - CACHE_GRAIN
        if read >= usage.prompt * 0.999:
            read = tokens
        elif as_planned:
            read += tokens - new - round(record.cached * ratio)
    return resized(usage, tokens, max(read, 0), long)


def is_summarised(record: Record, before: Record | None) -> bool:
    """Whether the client, left to itself, would have compacted just before this request."""
    return bool(before and record.summarised > before.summarised)


def with_summary(charge: Charge, record: Record, before: Record, *, cached: bool) -> Charge:
    """The cost without hotset also pays for the request in which the client would summarise."""
    tokens = round(before.baseline * record.ratio)
    usage = Usage(cache_read=tokens) if cached else Usage(input=tokens)
    price = cost(charge.model, usage.answered_in(SUMMARY_TOKENS))
    if price is None or charge.cost_without is None:
        return charge
    return replace(charge, cost_without=charge.cost_without + price)


def rewrite_cost(model: str, usage: Usage, record: Record, before: Record | None) -> float | None:
    """What writing the kept text again cost, beyond reading it."""
    if not (before and record.cause) or record.cold:
        return 0.0
    new = (record.original - before.original) * usage.prompt / record.size
    read = max(round(usage.prompt - max(new, 0)), usage.cache_read)
    return _less(cost(model, usage), cost(model, resized(usage, usage.prompt, read)))


def charge(
    conversation: str, at: float, model: str, rounds: Sequence[Usage], without: Usage | None
) -> Charge:
    """Without hotset there would have been one round, with the last one's output."""
    total, single = sum(rounds[1:], rounds[0]), rounds[0].answered_in(rounds[-1].output)
    costs = [cost(model, usage) for usage in rounds]
    spent = None if None in costs else sum(filter(None, costs), 0.0)
    without = without.answered_in(single.output) if without else single
    return Charge(
        conversation=conversation,
        record=None,
        at=at,
        model=model,
        tokens_sent=total.prompt,
        tokens_without=without.prompt,
        cache_read=total.cache_read,
        cache_write=total.cache_write + total.cache_write_1h,
        output=total.output,
        cost=spent,
        cost_without=spent if without is total else cost(model, without),
        read_cost=cost(model, Usage(cache_read=total.cache_read, tier=total.tier)),
        recall_cost=_less(spent, spent if single is total else cost(model, single)),
    )


def with_side_work(charge: Charge, work: tuple[str, Usage]) -> Charge:
    """An advisor's round or a provider's summary, which would have come without hotset too."""
    model, usage = work
    credit = _less(0.0, cost(model or charge.model, usage))
    return replace(
        charge,
        tokens_sent=charge.tokens_sent + usage.prompt,
        tokens_without=charge.tokens_without + usage.prompt,
        output=charge.output + usage.output,
        cost=_less(charge.cost, credit),
        cost_without=_less(charge.cost_without, credit),
    )


def _less(whole: float | None, part: float | None) -> float | None:
    return None if whole is None or part is None else whole - part
