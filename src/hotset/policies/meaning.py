"""How near a page is in meaning to what the conversation is now about.

A text's vector is the mean of MiniLM's vectors for its tokens. Running the model's layers as well
would cost ten milliseconds a page, and a request has hundreds of pages.
"""

import json
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.core.history import Piece
from hotset.errors import HotsetError, needs_extra

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 4_000
_COSINES = (0.1, 0.25, 0.4, 0.5, 0.6, 0.7)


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


class Topic:
    def __init__(self, pieces: Sequence[Piece]):
        self._vector = _vector("\n".join(piece.text[:LONGEST] for piece in pieces))

    def nearness(self, text: str) -> int:
        return bisect_left(_COSINES, float(self._vector @ _vector(text[:LONGEST])))
