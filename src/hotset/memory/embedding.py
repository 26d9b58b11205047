"""Turning text into vectors."""

import atexit
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hotset.errors import HotsetError, needs_extra

log = logging.getLogger("hotset.memory")

Vectors = NDArray[np.float32]

PAGE_CHARS = 1_000
"""What is read of a page."""
RELATED_COSINE = 0.25
RETRY_SECONDS = 300.0

_DOWNLOAD = """import sys, huggingface_hub
for name in sys.argv[2:]: huggingface_hub.hf_hub_download(sys.argv[1], name)"""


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
    FILES = ("tokenizer.json", "onnx/model.onnx")
    MAX_TOKENS = 256

    def __init__(self, folder: Path | str | None = None) -> None:
        self._folder = folder
        self._download = _Download(self.REPOSITORY, self.FILES)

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

    def is_at_hand(self) -> bool:
        """Whether a call needs no download. If it would, that begins in the background."""
        return self._folder is not None or self._download.is_done()

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
        with needs_extra("memory"):
            onnxruntime = import_module("onnxruntime")
            from tokenizers import Tokenizer

        vocabulary, weights = map(self._file, self.FILES)
        recipe = json.loads(Path(vocabulary).read_bytes())
        tokenizer = Tokenizer.from_str(json.dumps(recipe | {"padding": None, "truncation": None}))
        if hasattr(tokenizer, "compile"):  # From version 1, only a compiled tokenizer encodes.
            tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores are the agent's.
        return tokenizer, onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        if self._folder is not None:
            return str(Path(self._folder, name))
        with needs_extra("memory"):
            from huggingface_hub import hf_hub_download

        return _cached(self.REPOSITORY, name) or str(hf_hub_download(self.REPOSITORY, name))


def _cached(repository: str, name: str) -> str | None:
    with needs_extra("memory"):
        from huggingface_hub import try_to_load_from_cache

    return path if isinstance(path := try_to_load_from_cache(repository, name), str) else None


class _Download:
    """In a process of its own, which can be stopped and draws nothing on a client's terminal."""

    def __init__(self, repository: str, files: Sequence[str]) -> None:
        self._repository, self._files = repository, files
        self._process: subprocess.Popen[bytes] | None = None
        self._done, self._rests_until = False, 0.0
        self._lock = Lock()

    def is_done(self) -> bool:
        with self._lock:
            if self._done or time.monotonic() < self._rests_until:
                return self._done
            try:
                has_ended = self._process is not None and self._process.poll() is not None
                self._done = all(_cached(self._repository, name) for name in self._files)
                if has_ended and not self._done:
                    self._rest("the hub is out of reach, or HF_HUB_OFFLINE is set")
                elif not (self._done or self._process):
                    self._start()
            except (OSError, HotsetError) as error:
                self._rest(str(error))
            return self._done

    def _start(self) -> None:
        log.info("Downloading %s. Until it is here, search goes by keywords.", self._repository)
        # With -P, a file in the agent's folder cannot pass for the hub's client.
        command = [sys.executable, "-P", "-c", _DOWNLOAD, self._repository, *self._files]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        atexit.register(self._process.terminate)

    def _rest(self, why: str) -> None:
        self._process, self._rests_until = None, time.monotonic() + RETRY_SECONDS
        log.warning("%s was not downloaded, so search goes by keywords: %s", self._repository, why)


@cache
def default_embedder() -> Embedder | None:
    """MiniLM where the `memory` extra is installed. Without it, search goes by keywords."""
    installed = all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))
    return MiniLM() if installed else None


def is_at_hand(embedder: Embedder) -> bool:
    """For a caller that must not wait for a download."""
    return not isinstance(embedder, MiniLM) or embedder.is_at_hand()


def nearest(cosines: Vectors, most: int) -> list[int]:
    """The indexes of those that are related at all, best first."""
    best = np.argsort(-cosines, kind="stable")[:most]
    return [int(n) for n in best if cosines[n] > RELATED_COSINE]


def embed(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """Vectors of length one, so that a dot product is a cosine."""
    try:
        vectors = np.asarray(embedder(texts), dtype=np.float32).reshape(len(texts), -1)
    except Exception as error:  # The embedder may be the user's own, and raise anything.
        raise EmbedderError(f"The embedder {embedder.name} failed: {error}") from error
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)
