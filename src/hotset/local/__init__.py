"""Eviction for models whose weights the user holds: by attention, and inside the KV cache."""

from hotset.errors import needs_extra

with needs_extra("local"):
    from hotset.local.attention_policy import AttentionMass, AttentionPolicy
    from hotset.local.cache import BoundedCache
    from hotset.local.chat import Chat
    from hotset.local.generation import generate
    from hotset.local.models import load
    from hotset.local.scorers import Scorer

__all__ = [
    "AttentionMass",
    "AttentionPolicy",
    "BoundedCache",
    "Chat",
    "Scorer",
    "generate",
    "load",
]
