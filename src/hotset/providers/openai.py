"""OpenAI. From GPT-5.6 on, its cache has entries only at the ends of recent steps."""

import re

from hotset.base.jsonio import Json
from hotset.providers.profile import Caching, Profile

LOOKBACK = 20
_VERSION = re.compile(r"gpt-(\d{1,2})(?:\.(\d{1,2}))?")


def _automatic_cache(model: str, options: Json) -> Caching:
    version = _VERSION.search(model)
    if not version or (int(version[1]), int(version[2] or 0)) < (5, 6):
        return Caching(3600)
    asked = options.get("prompt_cache_options")
    long = isinstance(asked, dict) and asked.get("ttl") == "12h"
    return Caching(12 * 3600 if long else 1800, long, reach=LOOKBACK)


OPENAI = Profile(
    name="openai",
    url="https://api.openai.com",
    serves=lambda model: "gpt-" in model,
    automatic_cache=_automatic_cache,
)
