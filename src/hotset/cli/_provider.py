"""For the commands that spend the user's money with a provider."""

import os
import sys

from hotset.errors import HotsetError


def address(url: str | None, api: str, key_env: str | None) -> tuple[str, str | None]:
    """The base URL and the key. A vendor's key goes to no other URL unless it is named."""
    from hotset.providers import ANTHROPIC, OPENAI

    if url is None:
        url = ANTHROPIC.url if api == "messages" else OPENAI.url
        key_env = key_env or ("ANTHROPIC_API_KEY" if api == "messages" else "OPENAI_API_KEY")
    if not url.startswith(("http://", "https://")):
        raise HotsetError("--url must start with http:// or https://.")
    key = os.environ.get(key_env, "").strip() if key_env else None
    if key == "":
        raise HotsetError(
            "No key is set. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or the variable "
            "that --key-env names, or use --url."
        )
    return url, key


def confirm() -> None:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (sys.stdin.isatty() and sys.stdin.readline().strip().lower() in ("y", "yes")):
        raise HotsetError("Nothing was sent. Pass --yes to run without being asked.")
