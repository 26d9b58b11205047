"""The tiers behind the window: recall memory, and the archive."""

from hotset.memory.embedding import Embedder, MiniLM
from hotset.memory.memory import Memory
from hotset.memory.quoting import quote
from hotset.memory.records import Hit, MemoryRecord, project_scope
from hotset.memory.storage import Storage
from hotset.memory.summaries import ChatModel, ModelSummariser, extract
from hotset.memory.tiers import TierPolicy, Tiers

__all__ = [
    "ChatModel",
    "Embedder",
    "Hit",
    "Memory",
    "MemoryRecord",
    "MiniLM",
    "ModelSummariser",
    "Storage",
    "TierPolicy",
    "Tiers",
    "extract",
    "project_scope",
    "quote",
]
