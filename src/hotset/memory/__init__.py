"""The tiers behind the window: recall memory, and the archive."""

from hotset.memory.embedding import Embedder, MiniLM
from hotset.memory.memory import Memory
from hotset.memory.quoting import quote
from hotset.memory.records import Hit, Record, project_scope
from hotset.memory.storage import Storage

__all__ = ["Embedder", "Hit", "Memory", "MiniLM", "Record", "Storage", "project_scope", "quote"]
