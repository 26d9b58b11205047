import zlib

import numpy as np
import pytest

from hotset import Memory
from hotset.base.words import keywords


class Synonyms:
    """An embedder of the user's own: a bag of words in which `pet` and `dog` are one word."""

    name = "synonyms"

    def __call__(self, texts):
        vectors = np.zeros((len(texts), 100))
        for vector, text in zip(vectors, texts, strict=True):
            for word in keywords(text.replace("pet", "dog")):
                vector[zlib.crc32(word.encode()) % 100] += 1
        return vectors


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def embedder():
    return Synonyms()


@pytest.fixture
def memory(path, embedder):
    with Memory(path, embedder=embedder) as memory:
        yield memory


@pytest.fixture
def plain(path):
    with Memory(path, embedder=None) as memory:
        yield memory
