"""Anthropic. Its cache is written only at marks, which wire/marks.py reads and places."""

import re
from collections.abc import Mapping

from hotset.providers.profile import Profile

_VERSION = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d{1,2})(?:[-.](\d{1,2})(?!\d))?")
_FIRST_TO_BIND = {"fable": (5, 1), "mythos": (5, 1)}


def _is_addressed(path: str, headers: Mapping[str, str]) -> bool:
    claimed = "anthropic-version" in headers or "x-api-key" in headers
    return claimed or path.startswith(("/v1/messages", "/api/"))


def is_subscription(headers: Mapping[str, str]) -> bool:
    """Whether the request has a login's token, and no API key."""
    token = headers.get("authorization", "").partition(" ")[2]
    return token.startswith("sk-ant-oat") or (
        bool(token) and "oauth-" in headers.get("anthropic-beta", "")
    )


def _binds_thinking(model: str) -> bool:
    if not (found := _VERSION.search(model)):
        return False
    family, major, minor = found.groups()
    return (int(major), int(minor or 0)) >= _FIRST_TO_BIND.get(family, (5, 5))


ANTHROPIC = Profile(
    name="anthropic",
    url="https://api.anthropic.com",
    is_addressed=_is_addressed,
    serves=lambda model: "claude" in model,
    ratio=1.35,
    takes_added_calls=True,
    binds_thinking=_binds_thinking,
    may_drop_thinking=True,
    needs_marks=True,
    most_tools=None,
    most_bytes=32_000_000,
    most_images=lambda window: 100 if window and window <= 200_000 else 600,
    window_varies=False,
)
