"""DeepSeek. It needs all reasoning back, and caches by itself in each API that it speaks.

Sources: api-docs.deepseek.com/guides/thinking_mode and /guides/kv_cache.
"""

from hotset.providers.profile import DAY, HOUR, Caching, Profile

DEEPSEEK = Profile(
    name="deepseek",
    serves=lambda model: "deepseek" in model,
    # "Usually within a few hours to a few days."
    automatic_cache=lambda model, options: Caching(3 * HOUR, may_last=3 * DAY),
    reads_marks=False,
    takes_stream_options=True,
)
