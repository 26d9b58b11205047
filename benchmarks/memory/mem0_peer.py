"""Mem0's side of `benchmarks.memory.speed`, run by the Python of Mem0's own environment.

Loads the prepared texts and vectors, then answers one search for each line of standard input.
"""

import json
import sys
import uuid
from pathlib import Path

import numpy as np
from mem0 import Memory
from qdrant_client import QdrantClient


class Given:
    """Stands in for Mem0's embedder: the caller has run the model, and times it."""

    vector = None

    def embed(self, *_):
        return self.vector


def main(store: str, folder: Path) -> None:
    texts = json.loads((folder / "texts.json").read_bytes())
    vectors = np.load(folder / "vectors.npy")
    config = {"embedding_model_dims": vectors.shape[1], "path": str(folder / store)}
    if store == "qdrant":
        # Local Qdrant searches in memory either way. On disk it also commits each point it loads.
        config["client"] = QdrantClient(":memory:")
    memory = Memory.from_config({"vector_store": {"provider": store, "config": config}})
    memory.embedding_model = given = Given()
    for start in range(0, len(texts), 25_000):
        part = texts[start : start + 25_000]
        memory.vector_store.insert(
            vectors=vectors[start : start + 25_000].tolist(),
            payloads=[{"data": text, "user_id": "user"} for text in part],
            ids=[str(uuid.uuid4()) for _ in part],
        )
    print("ready", flush=True)
    for line in sys.stdin:
        query, given.vector = json.loads(line)
        print(len(memory.search(query, filters={"user_id": "user"})["results"]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
