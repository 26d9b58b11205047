"""The output of OpenAI's built-in tools. Each item keeps its place and shape, with a stub inside.

None is ever left out, since a reasoning item is refused without the item that followed it.
"""

from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Attachment, Kind
from hotset.wire import attachments

BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81y"
    "tgAAAABJRU5ErkJggg=="
)


def block_of(item: Json) -> Attachment | None:
    match item:
        case {"type": "computer_call_output", "output": dict(screen)}:
            image = {key: screen[key] for key in ("image_url", "file_id") if screen.get(key)}
            return attachments.holding({"type": "input_image"} | image, 0, "screenshot")
        case {"type": "image_generation_call", "result": str(data)} if data:
            if (kind := item.get("output_format") or "png") not in ("png", "jpeg", "webp", "gif"):
                return None
            image = {"type": "input_image", "image_url": f"data:image/{kind};base64,{data}"}
            return attachments.holding(image, 0, "generated image")
        case {"type": "mcp_call" | "local_shell_call_output", "output": str(text)}:
            pass
        case {"type": "file_search_call", "results": list(results)}:
            text = _joined(results, "filename", "text")
        case {"type": "code_interpreter_call", "outputs": list(outputs)}:
            text = _joined(outputs, "logs", "url")
        case {"type": "shell_call_output", "output": list(outputs)}:
            text = _joined(outputs, "stdout", "stderr")
        case _:
            return None
    label = f"{item['type'].partition('_call')[0]} result"
    return Attachment(Kind.OTHER, 0, text, label=label) if text else None


def _joined(entries: list[object], *keys: str) -> str:
    values = (entry.get(key) for entry in entries if isinstance(entry, dict) for key in keys)
    return "\n".join(str(value) for value in values if value)


def stand_in(item: Json, stub: str) -> list[Json]:
    match item["type"]:
        case "computer_call_output":
            # It must hold an image and can hold no words, so those follow it.
            screen = {"type": "computer_screenshot", "image_url": BLANK_SCREEN}
            return [item | {"output": screen}, {"role": "user", "content": stub}]
        case "image_generation_call":
            # This is how Codex sends one to a model that takes no images.
            return [item | {"result": ""}, {"role": "assistant", "content": stub}]
        case "file_search_call":
            return [item | {"results": [{"text": stub}]}]
        case "code_interpreter_call":
            return [item | {"outputs": [{"type": "logs", "logs": stub}]}]
        case "shell_call_output":
            emptied = {"stdout": stub, "stderr": ""}
            return [item | {"output": [o | emptied for o in item["output"] if type(o) is dict]}]
    return [item | {"output": stub}]
