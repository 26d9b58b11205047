"""How a request's model gets the recall tool, if it does."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hotset.base import jsonio
from hotset.clients.client import USUAL_WINDOW
from hotset.core.conversation.blocks import Message
from hotset.core.conversation.tools import RECALL_TOOL
from hotset.core.prompt.decisions import Lesson
from hotset.providers import model_named
from hotset.session.lessons import capacity
from hotset.wire.base import Request

MCP_SERVER, MCP_PATH = "hotset-proxy", "/hotset/mcp"
NO_ROOM = (
    "A request has as many tools as its provider takes, so hotset cannot add its recall tool and "
    "evicts nothing. Remove one tool."
)
NO_TOOL = (
    "On a Claude subscription hotset adds no tool, and a request without its recall tool goes out "
    "whole. `hotset run claude` gives Claude Code the tool. With `hotset proxy`, add it once: "
    f"claude mcp add --scope user --transport http {MCP_SERVER} PROXY_URL{MCP_PATH}"
)
_TAKES_NO_TOOLS = re.compile(r"gemini.*-(?:image|tts)|nano-banana")
_NAMED = re.compile(
    rb'(?<=; )%b(?= hotset:[0-9a-f]{12})|(?<="name":")%b(?=")' % (2 * (RECALL_TOOL.encode(),))
)


class Offer(Struct, frozen=True):
    adds: bool = False
    """hotset adds the tool, and answers its calls in hidden rounds."""
    own: str = ""
    """The name under which the client declares it, having got it from hotset's MCP server."""
    lack: str = ""
    """What to tell the user, if there can be neither."""

    @property
    def stands(self) -> bool:
        return self.adds or bool(self.own)

    def named_in(self, messages: Sequence[Message]) -> list[Message]:
        """The messages, with the tool called by the client's name in those that hotset wrote."""
        return [self._named(m) if self.own and not m.source else m for m in messages]

    def _named(self, message: Message) -> Message:
        raw, count = _NAMED.subn(lambda _: jsonio.dumps(self.own)[1:-1], message.raw)
        return replace(message, data=jsonio.loads(raw), source=raw) if count else message


def outgrows(request: Request, budget: int | None) -> bool:
    """Whether attachments may soon have to leave, so that even a plain chat needs the tool."""
    if _TAKES_NO_TOOLS.search(request.model):
        return False
    history, model = request.history, model_named(request.model)
    most = budget or model.window or USUAL_WINDOW
    size = (request.head.tokens + history.tokens_without_hotset) * model.profile.ratio
    is_large = size > most / 2 or capacity(Lesson(), model, request)
    return bool(is_large) and any(step.attachments for step in history.steps[:-1])


def offer_for(request: Request, wanted: bool | None, *, on_login: bool) -> Offer:
    """Unless `wanted` says otherwise, the tool goes only with the client's own tools."""
    if not (request.format.has_tools(request) if wanted is None else wanted):
        return Offer()
    if own := min(
        (n for n in request.head.tool_names if n.endswith(f"__{RECALL_TOOL}")), default=""
    ):
        return Offer(own=own)
    if on_login:
        return Offer(lack=NO_TOOL)
    return Offer(adds=True) if request.format.has_room_for_recall(request) else Offer(lack=NO_ROOM)
