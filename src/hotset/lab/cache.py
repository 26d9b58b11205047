"""Results kept by log, so that a second run does only what is new.

An entry holds first prompts and file names, so the folder is for its owner alone. Whatever is
wrong with the cache, the work is simply done again.
"""

import inspect
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

import hotset
from hotset.base.paths import analysis_cache_dir
from hotset.lab.replay import contender
from hotset.lab.study import Study

T = TypeVar("T")

UNUSED_DAYS = 30
_LIBRARIES = ("genai-prices", "highspy", "toktok-rs")
"""Those whose release can change a figure."""


def digest_of_files(files: Iterable[Path]) -> str:
    digest = xxh3_128()
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def _code(study: Study) -> str:
    """Changes with hotset's source and weights, with a plug-in's, and with the price list."""
    package = Path(hotset.__file__).parent
    files = {file for pattern in ("*.py", "*.json", "*.npz") for file in package.rglob(pattern)}
    for name in [study.settings.policy, *study.policies]:
        with suppress(TypeError, OSError):
            files.add(Path(inspect.getfile(type(contender(name).policy))))
    return repr([digest_of_files(sorted(filter(Path.is_file, files))), *map(version, _LIBRARIES)])


def _as_array(_: type, values: Any) -> Any:
    return np.array(values, float)


class Cache:
    """An entry has a `name`, and is good for one `state` of what it was made from."""

    def __init__(self, study: Study) -> None:
        self.folder, self.code = analysis_cache_dir(), _code(study)

    def _file(self, name: object) -> Path:
        return self.folder / xxh3_128_hexdigest(ascii(name).encode())

    def _stamp(self, state: object) -> bytes:
        return xxh3_128(ascii([self.code, state]).encode()).digest()

    def get(self, name: object, state: object, shape: type[T]) -> T | None:
        file, stamp = self._file(name), self._stamp(state)
        with suppress(OSError, ValueError, msgspec.DecodeError):
            data = file.read_bytes()
            if data.startswith(stamp):
                found = msgspec.msgpack.decode(data[len(stamp) :], type=shape, dec_hook=_as_array)
                os.utime(file)
                return found
        return None

    def put(self, name: object, state: object, value: object) -> None:
        with suppress(OSError, ValueError, OverflowError):
            data = msgspec.msgpack.encode(value, enc_hook=lambda array: array.tolist())
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Made with mode 600, and moved into place whole, for another run may be reading.
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(self._stamp(state) + data)
            Path(file.name).replace(self._file(name))

    def drop_unused(self) -> None:
        """So that a deleted log's first prompt does not stay for ever."""
        oldest = time.time() - UNUSED_DAYS * 86_400
        with suppress(OSError):
            for file in self.folder.iterdir():
                if file.stat().st_mtime < oldest:
                    file.unlink()
