"""Auto mode: Claude Code sends `safeguards`, and the server gives a verdict on each call."""

from collections.abc import Collection

from hotset.base.jsonio import Json

RESULTS = "safeguard_results"


def for_calls(reply: Json, shown: Collection[str]) -> Json:
    """The reply with verdicts only on those calls. hotset never makes or changes a verdict.

    The calls that a client is shown are all of the last round, so its verdicts are the ones.
    """
    if not isinstance(results := reply.get(RESULTS), list):
        return reply
    return reply | {RESULTS: [_narrowed(result, shown) for result in results]}


def _narrowed(result: Json, shown: Collection[str]) -> Json:
    status = result.get("status")
    if not (isinstance(status, dict) and isinstance(verdicts := status.get("tool_uses"), dict)):
        return result
    kept = {call: verdict for call, verdict in verdicts.items() if call in shown}
    return result | {"status": status | {"tool_uses": kept}}
