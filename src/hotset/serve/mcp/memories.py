"""Long-term memory as the tools give it, for this project alone."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hotset.errors import HotsetError
from hotset.memory import Memory, project_scope, quote
from hotset.memory.quoting import frame_tokens, quoted_tokens
from hotset.memory.search import pack


class Memories:
    def __init__(self, project: Path) -> None:
        self._scope = project_scope(project)

    @cached_property
    def _memory(self) -> Memory:
        return Memory(scope=self._scope)

    def save(self, text: str, key: str | None) -> str:
        return f"Saved with id {self._memory.add(text, source='the model', key=key or None)}."

    def search(self, query: str, budget: int) -> str:
        """Empty if nothing is found."""
        # A search would load the embedding model, which a project with no memories can do without.
        if not any(self._memory.records(limit=1)):
            return ""
        hits = [
            replace(hit, source=", ".join(filter(None, [hit.source, f"id {hit.id}"])))
            for hit in self._memory.search(query, budget)
        ]
        return quote(pack(hits, budget - frame_tokens(), quoted_tokens))

    def forget(self, id: str) -> str:
        if not self._memory.forget(id):
            raise HotsetError("This project has no memory with that id. searchMemory gives ids.")
        return "Forgotten."
