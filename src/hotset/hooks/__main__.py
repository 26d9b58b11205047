"""Answers one hook event. A failure exits with 1, on which Claude Code goes on without the hook."""

import json
import sys
from typing import Any

from hotset.errors import HotsetError
from hotset.hooks import DEFAULT_LIMIT


def answer(data: bytes, limit: int) -> dict[str, Any] | None:
    event = json.loads(data)
    if not isinstance(event, dict):
        raise ValueError("it is not an object")
    name = event.get("hook_event_name")
    output: dict[str, Any] = {}
    if name == "PostToolUse" and len(data) > limit:
        from hotset.hooks.paging import paged_response

        output["updatedToolOutput"] = paged_response(event, limit)
    elif name == "SessionStart" and event.get("source") == "compact":
        from hotset.hooks.restore import restored

        output["additionalContext"] = restored(event)
    if not any(output.values()):
        return None
    return {"hookSpecificOutput": {"hookEventName": name, **output}}


def main() -> None:
    try:
        limit = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_LIMIT
        if output := answer(sys.stdin.buffer.read(), limit):
            print(json.dumps(output))
    except (HotsetError, OSError) as error:
        sys.exit(f"hotset: {error}")
    except (ValueError, RecursionError) as error:
        sys.exit(f"hotset: the input is not a Claude Code hook event: {error}")


if __name__ == "__main__":
    main()
