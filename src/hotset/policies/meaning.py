"""How near a page is in meaning to what the conversation is now about.

A text's vector is the mean of MiniLM's vectors for its tokens. Running the model's layers as well
would cost ten milliseconds a page, and a request has hundreds of pages.
"""

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.core.history import Voice
from hotset.core.table import Table
from hotset.errors import HotsetError, needs_extra
from hotset.policies.signals import Fact

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 4_000


@cache
def load() -> tuple[Any, NDArray[np.float32]]:
    with needs_extra("memory"):
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open
        from tokenizers import Tokenizer

    try:
        recipe, weights = (
            hf_hub_download(REPOSITORY, name) for name in ("tokenizer.json", "model.safetensors")
        )
    except OSError as error:
        raise HotsetError(f"{REPOSITORY} cannot be downloaded: {error}") from error
    unpadded = json.loads(Path(recipe).read_bytes()) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(unpadded))
    reader: Any = safe_open
    with reader(weights, "numpy") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    # From version 1, only a compiled tokenizer encodes.
    compiled = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return compiled, table - table.mean(axis=0)


@lru_cache(maxsize=8192)
def _vector(text: str) -> NDArray[np.float32]:
    tokenizer, table = load()
    words = text.encode(errors="replace").decode().replace("_", " ")
    # Each token once, or punctuation would outweigh the words.
    total = table[sorted(set(tokenizer.encode(words).ids[1:-1]))].sum(axis=0)
    return np.asarray(total / max(float(np.linalg.norm(total)), 1e-9), dtype=np.float32)


def facts(table: Table) -> list[Fact]:
    pieces, rows = table.pieces.all, table.rows
    firsts = table.pages.first_row
    spans = zip(
        table.pages.piece, rows.start[firsts], rows.end[firsts + table.pages.rows - 1], strict=True
    )
    pages = np.array([_vector("".join(pieces[n].lines[a:b][:100])[:LONGEST]) for n, a, b in spans])
    found: list[Fact] = []
    for name, voice, count in (("request", Voice.USER, 2), ("replies", Voice.REPLY, 4)):
        newest = [piece.text[:LONGEST] for piece in pieces if piece.voice is voice][-count:]
        found.append(("embeddings", f"near the {name}", pages @ _vector("\n".join(newest))))
    return found
