"""What the status line shows of one conversation."""

from hotset.base.jsonio import Json
from hotset.core.prompt.decisions import Alert
from hotset.ledger.watching import WATCHED
from hotset.store import Store
from hotset.store.timeline import latest

OPENING_REQUESTS = 4
"""These may be for a title, or come before the client has the tool from its MCP server."""
_SHORT = {str(alert): alert.name.lower().replace("_", " ") for alert in Alert}


def status(store: Store, session: str, *, watched: bool) -> Json:
    """The money and the recalls cover its sub-agents too."""
    conversation = WATCHED + session if watched else session
    # A sub-agent's name goes on from its parent's with a slash, and "0" follows "/".
    query = """SELECT COUNT(*), SUM(recalls), SUM(cost), SUM(cost_without) FROM ledger
        WHERE tenant = ? AND (conversation = ? OR (conversation >= ? AND conversation < ?))"""
    [sums] = store.rows(query, conversation, f"{conversation}/", f"{conversation}0")
    names = ("requests", "recalls", "cost", "cost_without")
    found = {name: value or 0 for name, value in zip(names, sums, strict=True)}
    paused = store.is_paused(conversation)
    moment, warnings = latest(store, conversation)
    if found["requests"] > OPENING_REQUESTS and not (moment or paused):
        warnings = ["no recall tool, so nothing can leave"]
    return found | {
        "watched": watched,
        "paused": paused,
        "sent": moment.sent if moment else 0,
        "without": moment.without if moment else 0,
        "budget": moment.budget if moment and not moment.automatic else None,
        "warnings": [_SHORT.get(warning, warning) for warning in warnings],
    }
