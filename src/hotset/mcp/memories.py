"""Long-term memory as the tools give it, within this project."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hotset.errors import HotsetError
from hotset.memory import Memory, project_scope, quote
from hotset.memory.quoting import frame_tokens, quoted_tokens
from hotset.memory.search import pack


class Memories:
    """Each method takes an `owner`: a part of the project's memory, or None for its common one."""

    def __init__(self, project: Path) -> None:
        self._project = project_scope(project)

    @cached_property
    def _memory(self) -> Memory:
        memory = Memory(scope=self._project)
        memory.serve_requests()
        return memory

    def _scope(self, owner: str | None) -> str:
        return f"{owner}/{self._project}" if owner else self._project

    def save(self, text: str, key: str | None, owner: str | None) -> str:
        id = self._memory.add(text, source="the model", key=key or None, scope=self._scope(owner))
        return f"Saved with id {id}."

    def search(self, query: str, budget: int, owner: str | None) -> str:
        """Empty if nothing is found."""
        scope = self._scope(owner)
        # A search would load the embedding model, which a project with no memories can do without.
        if not any(self._memory.records(scope=scope, limit=1)):
            return ""
        hits = [
            replace(hit, source=", ".join(filter(None, [hit.source, f"id {hit.id}"])))
            for hit in self._memory.search(query, budget, scope=scope)
        ]
        return quote(pack(hits, budget - frame_tokens(), quoted_tokens))

    def forget(self, id: str, owner: str | None) -> str:
        if not self._memory.forget(id, scope=self._scope(owner)):
            raise HotsetError("This project has no memory with that id. searchMemory gives ids.")
        return "Forgotten."
