"""Formats of requests that a gateway translates for another vendor's model.

The shape is the client's, but the prompt cache and the rules of thinking are the model's.
"""

from collections.abc import Mapping

from hotset import wire
from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Block, Kind, Message, Role
from hotset.providers.profile import Caching
from hotset.wire import marks
from hotset.wire.base import Format, Request
from hotset.wire.chat import Chat
from hotset.wire.messages import Messages
from hotset.wire.responses import Responses

THINKING_FIELD = "thinking_blocks"
_RECENT = 8


def _claude_caching(request: Request) -> Caching:
    """A gateway can add marks of its own, so a cache is assumed even where none shows."""
    recent = [message.data for message in request.history.messages[-_RECENT:]]
    lifetime = [marks.SHORT, *marks.lifetimes([*recent, request.options])][-1]
    return Caching(marks.SECONDS.get(lifetime, 300), lifetime == marks.LONG, reach=1)


class ChatToClaude(Chat):
    name = "chat/claude"
    signs_thinking = True

    def parse(self, data: Json) -> Message:
        message = super().parse(data)
        if data.get(THINKING_FIELD) and not isinstance(data.get("reasoning_content"), str):
            message.blocks.insert(0, Block(Kind.THINKING, 0))
        return message

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        if message.role is not Role.ASSISTANT:
            return super().revise(message, changes)
        thinking = (THINKING_FIELD, "reasoning_content")
        data = {key: value for key, value in message.data.items() if key not in thinking}
        return self.parse(data) if data.get("content") or data.get("tool_calls") else None

    def caching(self, request: Request) -> Caching:
        return _claude_caching(request)


class ResponsesToClaude(Responses):
    name = "responses/claude"
    signs_thinking = True

    def revise(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        return None if message.role is Role.ASSISTANT else super().revise(message, changes)

    def caching(self, request: Request) -> Caching:
        return _claude_caching(request)


class MessagesToOpenAI(Messages):
    name = "messages/openai"

    def caching(self, request: Request) -> Caching:
        return wire.CHAT.caching(request)


_TO_CLAUDE: dict[Format, Format] = {wire.CHAT: ChatToClaude(), wire.RESPONSES: ResponsesToClaude()}
_TO_OTHERS: dict[Format, Format] = {wire.MESSAGES: MessagesToOpenAI()}


def format_for(spoken: Format, model: str) -> Format:
    return (_TO_CLAUDE if "claude" in model else _TO_OTHERS).get(spoken, spoken)
