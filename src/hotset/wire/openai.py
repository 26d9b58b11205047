"""What OpenAI's two APIs share: the prompt cache, and how usage is counted."""

from typing import ClassVar

from hotset.base.jsonio import Json
from hotset.base.prices import Usage, tier_named
from hotset.core.conversation.blocks import Role
from hotset.providers.profile import Caching
from hotset.wire import marks
from hotset.wire.base import Format, Request, count

ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}


class OpenAIFormat(Format):
    prompt_key: ClassVar[str]
    output_key: ClassVar[str]

    def caching(self, request: Request) -> Caching:
        if not request.profile.needs_marks:
            return request.profile.automatic_cache(request.model, request.options)
        # A gateway passes marks on, and can add its own, so a cache is assumed where none shows.
        recent = [message.data for message in request.history.messages[-marks.RECENT :]]
        lifetime = [marks.SHORT, *marks.lifetimes([*recent, request.options])][-1]
        return Caching(marks.SECONDS.get(lifetime, 300), lifetime == marks.LONG, reach=1)

    def usage(self, reply: Json) -> Usage | None:
        usage, details = reply.get("usage"), f"{self.prompt_key}_details"
        prompt = count(usage, self.prompt_key)
        read = min(count(usage, details, "cached_tokens"), prompt)
        # DeepSeek has a name of its own for them.
        read = read or min(count(usage, "prompt_cache_hit_tokens"), prompt)
        written = min(count(usage, details, "cache_write_tokens"), prompt - read)
        output = count(usage, self.output_key)
        tier = tier_named(reply.get("service_tier"))
        return Usage(prompt - read - written, read, written, 0, output, tier) if prompt else None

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
