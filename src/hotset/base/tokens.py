"""Token estimates. No local vocabulary is a provider's, so the engine scales these by usage."""

import toktok

VOCABULARY = "cl100k_base"
SAMPLE_CHARS = 200_000
SAMPLES = 20


def count_tokens(text: str) -> int:
    """A very long text is counted from even samples, so that the cost has a ceiling."""
    if len(text) > SAMPLE_CHARS:
        stride, width = len(text) // SAMPLES, SAMPLE_CHARS // SAMPLES
        sample = "".join(text[n * stride : n * stride + width] for n in range(SAMPLES))
        return count_tokens(sample) * len(text) // SAMPLE_CHARS
    encodable = text if text.isascii() else text.encode(errors="replace").decode()
    # `batch_count` takes 40 microseconds to ask how many cores it has, and this does not.
    return int(toktok.truncate(encodable, 0, VOCABULARY)[1])
