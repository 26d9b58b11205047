"""OpenAI. From GPT-5.6 on, its cache has entries only at the ends of recent steps."""

import re

from hotset.base.jsonio import Json
from hotset.providers.profile import DAY, HOUR, Caching, Profile

LOOKBACK = 20
_MODELS = re.compile(r"gpt-(?!oss)|(?:^|/)o\d(?:-|$)")
"""gpt-oss is served by others."""
_VERSION = re.compile(r"gpt-(\d{1,2})(?:\.(\d{1,2}))?")


def _automatic_cache(model: str, options: Json) -> Caching:
    """A `ttl` is a minimum. Only `in_memory` retention has an end that is sooner than a day."""
    version = _VERSION.search(model)
    if not version or (int(version[1]), int(version[2] or 0)) < (5, 6):
        brief = options.get("prompt_cache_retention") == "in_memory"
        return Caching(HOUR, may_last=HOUR if brief else DAY)
    asked = options.get("prompt_cache_options")
    long = isinstance(asked, dict) and asked.get("ttl") == "12h"
    return Caching(12 * HOUR if long else HOUR / 2, long, reach=LOOKBACK, may_last=DAY)


OPENAI = Profile(
    name="openai",
    url="https://api.openai.com",
    serves=lambda model: bool(_MODELS.search(model)),
    automatic_cache=_automatic_cache,
    takes_added_calls=True,
    reads_marks=False,
    takes_stream_options=True,
    window_varies=False,
)
