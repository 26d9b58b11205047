"""Tool output for tests."""

import random

from .prompt import CHARS_PER_TOKEN

NOUNS = ["account", "buffer", "cursor", "header", "invoice", "ledger", "packet", "queue", "session"]
VERBS = ["build", "check", "close", "fetch", "flush", "merge", "parse", "render", "split", "update"]
SHAPES = [
    "def {verb}_{noun}_{tag}({other}, limit={number}):",
    "    {noun}_{tag} = {verb}({other}, retries={number})",
    "    if {other}.{noun}_{tag} > {number}:",
    "        raise ValueError('cannot {verb} the {noun} {tag}')",
    "    # The {noun} must {verb} before the {other} does, see {tag}.",
    "    return {other}.{verb}({noun}_{tag})",
]


def file_text(seed, tokens=1_000):
    """A numbered listing of about this many of the mock's tokens, the same for the same seed."""
    chance, lines, size = random.Random(seed), [], 0
    while size < tokens * CHARS_PER_TOKEN:
        code = chance.choice(SHAPES).format(
            verb=chance.choice(VERBS),
            noun=chance.choice(NOUNS),
            other=chance.choice(NOUNS),
            tag=f"{chance.getrandbits(32):08x}",
            number=chance.randrange(1_000),
        )
        lines.append(f"{len(lines) + 1:>6}\t{code}")
        size += len(lines[-1]) + 1
    return "\n".join(lines)
