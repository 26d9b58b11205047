"""Turning text into vectors."""

import json
import os
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hotset.errors import HotsetError, needs_extra

Vectors = NDArray[np.float32]


class EmbedderError(HotsetError):
    """The embedding model cannot be loaded or run."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Stored with each vector, so that vectors of two models are never compared."""
        ...

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """One row for each text. May be called from several threads."""
        ...


class MiniLM:
    """all-MiniLM-L6-v2 on the CPU, from `folder` or else downloaded on first use (90 MB)."""

    name = "all-MiniLM-L6-v2"
    REPOSITORY = "Xenova/all-MiniLM-L6-v2"
    MAX_TOKENS = 256

    def __init__(self, folder: Path | str | None = None) -> None:
        self._folder = folder

    def __call__(self, texts: Sequence[str]) -> Vectors:
        tokenizer, session = self._model
        rows = []
        # On one core a batch is no quicker than its texts one by one, and padding makes it slower.
        for text in texts:
            *pieces, end = tokenizer.encode(text).ids
            ids = np.array([[*pieces[: self.MAX_TOKENS - 1], end]], dtype=np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            rows.append(session.run(None, inputs)[0][0].mean(axis=0))
        return np.array(rows, dtype=np.float32)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
        with needs_extra("memory"):
            onnxruntime = import_module("onnxruntime")
            from tokenizers import Tokenizer

        recipe = json.loads(Path(self._file("tokenizer.json")).read_bytes())
        tokenizer = Tokenizer.from_str(json.dumps(recipe | {"padding": None, "truncation": None}))
        if hasattr(tokenizer, "compile"):  # From version 1, only a compiled tokenizer encodes.
            tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores are the agent's.
        weights = self._file("onnx/model.onnx")
        return tokenizer, onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        if self._folder is not None:
            return str(Path(self._folder, name))
        with needs_extra("memory"):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.REPOSITORY, name)
        return cached if isinstance(cached, str) else str(hf_hub_download(self.REPOSITORY, name))


@cache
def default_embedder() -> Embedder | None:
    """MiniLM where the `memory` extra is installed. Without it, search goes by keywords."""
    installed = all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))
    return MiniLM() if installed else None


def embed(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """Vectors of length one, so that a dot product is a cosine."""
    try:
        vectors = np.asarray(embedder(texts), dtype=np.float32).reshape(len(texts), -1)
    except Exception as error:  # The embedder may be the user's own, and raise anything.
        raise EmbedderError(f"The embedder {embedder.name} failed: {error}") from error
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)
