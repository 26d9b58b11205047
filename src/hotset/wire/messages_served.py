"""The results of Anthropic's server tools. Each keeps its place and shape, with a stub inside."""

from collections.abc import Iterable

from hotset.base.jsonio import Json
from hotset.base.text import shorten
from hotset.core.conversation.blocks import Attachment, Kind, Message
from hotset.wire import attachments, citations
from hotset.wire.base import is_text, made_by_program

SEALED_CHARS_PER_TOKEN = 6
MOST_CITED = 20
SEALED = "[The pages' text is encrypted and cannot be given back: fetch one, or search again.]"


def block_of(part: Json, at: int) -> Attachment | None:
    """None for an error, for encrypted output, and for a result that loads tools."""
    kind = str(part.get("type"))
    if not kind.endswith("_tool_result") or made_by_program(part):
        return None
    label, hidden = f"{kind.removesuffix('_tool_result')} result", 0
    match kind, part.get("content"):
        case "web_search_tool_result", [_, *_] as found:
            pages = [page for page in found if isinstance(page, dict)]
            text = "".join(f"{page.get('title')}: {page.get('url')}\n" for page in pages) + SEALED
            sealed = sum(len(str(page.get("encrypted_content"))) for page in pages)
            hidden = sealed // SEALED_CHARS_PER_TOKEN
        case "web_fetch_tool_result", {"content": dict(document), "url": url}:
            return attachments.holding(document, at, label, f"{url}\n")
        case "mcp_tool_result", str(text):
            pass
        case "mcp_tool_result", list(parts) if all(type(p) is dict and is_text(p) for p in parts):
            text = "\n".join(each["text"] for each in parts)
        case _, {"stdout": str(output), "stderr": str(errors)}:
            text = "\n".join(filter(None, [output, errors]))
        case _, {"file_type": "text", "content": str(text)}:
            pass
        case _:
            return None
    return Attachment(Kind.OTHER, at, text, hidden_tokens=hidden, label=label, part=at)


def cited_from(titles: str, messages: Iterable[Message]) -> list[str]:
    """The passages that replies quote from a search's pages. Nothing else of them is plain text."""
    parts = (part for message in messages if message.cites for part in message.data["content"])
    listed = (part["citations"] for part in parts if isinstance(part.get("citations"), list))
    passages = (
        f"{cited['url']}: {shorten(str(cited['cited_text']), 300)}"
        for each in listed
        for cited in each
        if isinstance(cited, dict) and cited.get("cited_text") and cited.get("url")
        if f": {cited['url']}\n" in titles
    )
    return list(dict.fromkeys(passages))[:MOST_CITED]


def stand_in(part: Json, stub: str) -> list[Json]:
    content = part["content"]
    if part["type"] == "web_search_tool_result":
        # Its pages may not be altered, and it has no field for other words.
        return [part | {"content": []}, {"type": "text", "text": stub}]
    if part["type"] == "mcp_tool_result":
        return [part | {"content": stub}]
    if part["type"] == "web_fetch_tool_result":
        changed: Json = {"content": citations.stand_in(content["content"], stub)}
    else:
        changed = {"stdout": stub, "stderr": ""} if "stdout" in content else {"content": stub}
    return [part | {"content": content | changed}]
