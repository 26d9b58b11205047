"""Google's Gemini. A call must come back with its thought signature, and caching is implicit.

Sources: ai.google.dev/gemini-api/docs/thought-signatures and /caching.
"""

from collections.abc import Mapping

from hotset.providers.profile import DAY, Caching, Profile


def _is_addressed(path: str, headers: Mapping[str, str]) -> bool:
    return "x-goog-api-key" in headers or path.startswith(("/v1beta/", "/upload/v1beta/"))


GOOGLE = Profile(
    name="google",
    url="https://generativelanguage.googleapis.com",
    is_addressed=_is_addressed,
    serves=lambda model: "gemini" in model,
    # No lifetime is promised, and entries are deleted within a day.
    automatic_cache=lambda model, options: Caching(300, may_last=DAY),
    reads_marks=False,
    most_tools=512,
    window_varies=False,
)
