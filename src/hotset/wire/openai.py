"""What OpenAI's two APIs share: the prompt cache, and how usage is counted."""

import re
from typing import ClassVar

from hotset.core.blocks import Role
from hotset.core.jsonio import Json
from hotset.core.models import Caching
from hotset.core.prices import Usage
from hotset.wire.base import Format, Request, count

LOOKBACK = 20
ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}
_VERSION = re.compile(r"gpt-(\d{1,2})(?:\.(\d{1,2}))?")


class OpenAIFormat(Format):
    prompt_key: ClassVar[str]
    output_key: ClassVar[str]

    def caching(self, request: Request) -> Caching:
        """Lifetimes are upper bounds: a cache wrongly thought cold is rewritten for nothing."""
        version = _VERSION.search(request.model)
        if not version or (int(version[1]), int(version[2] or 0)) < (5, 6):
            return Caching(3600)
        options = request.options.get("prompt_cache_options")
        long = isinstance(options, dict) and options.get("ttl") == "12h"
        return Caching(12 * 3600 if long else 1800, long, reach=LOOKBACK)

    def usage(self, reply: Json) -> Usage | None:
        usage, details = reply.get("usage"), f"{self.prompt_key}_details"
        prompt = count(usage, self.prompt_key)
        read = min(count(usage, details, "cached_tokens"), prompt)
        written = min(count(usage, details, "cache_write_tokens"), prompt - read)
        output = count(usage, self.output_key)
        return Usage(prompt - read - written, read, written, 0, output) if prompt else None

    def inflate(self, reply: Json, tokens: int) -> Json:
        usage, details = reply.get("usage") or {}, f"{self.prompt_key}_details"
        # Clients price what they are told, and reads are the cheapest tokens to overstate.
        read = count(usage, details, "cached_tokens") + tokens - count(usage, self.prompt_key)
        inflated = {
            self.prompt_key: tokens,
            details: (usage.get(details) or {}) | {"cached_tokens": max(read, 0)},
            "total_tokens": tokens + count(usage, self.output_key),
        }
        return reply | {"usage": usage | inflated}
