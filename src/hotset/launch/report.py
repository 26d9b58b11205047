"""What a run says once the client has given the terminal back."""

import logging
from collections.abc import Sequence

from hotset.base.wording import counted, dollars
from hotset.ledger.charges import Charge

MOST_WARNINGS = 10


class HeldLog(logging.Handler):
    """Keeps log lines off the client's screen until it has ended."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.lines) < MOST_WARNINGS:
            self.lines[record.getMessage()] = None


def closing_lines(charges: Sequence[Charge], client: str, *, watched: bool) -> list[str]:
    if not charges:
        return [f"no model request from {client} was answered through hotset."]

    def total(name: str) -> int:
        return sum(getattr(charge, name) for charge in charges)

    sent = "would have sent" if watched else "sent"
    tokens = (
        f"{counted(len(charges), 'request')} {sent} {total('tokens_sent'):,} tokens in place of "
        f"{total('tokens_without'):,}, with {counted(total('rewrites'), 'cache rewrite')} and "
        f"{counted(total('recalls'), 'recall')}"
    )
    if dropped := total("thinking_dropped"):
        tokens += f"; {counted(dropped, 'thinking block')} dropped"
    if unmanaged := total("unmanaged"):
        tokens += f"; {unmanaged:,} passed through untouched"
    return [f"{tokens}.", _money(charges, watched)]


def _money(charges: Sequence[Charge], watched: bool) -> str:
    priced = [charge for charge in charges if charge.cost is not None]
    if not priced:
        return "no price is known for the model, so nothing is counted in money."
    cost = sum(charge.cost or 0.0 for charge in priced)
    without = sum(charge.cost_without or 0.0 for charge in priced)
    verb = ("would have " if watched else "") + ("saved" if cost <= without else "lost")
    unpriced = len(charges) - len(priced)
    rest = f"; {counted(unpriced, 'request')} had no price" if unpriced else ""
    return (
        f"{verb} {dollars(abs(without - cost))} at list prices: "
        f"{dollars(cost)} in place of an estimated {dollars(without)}{rest}."
    )
