"""What a user's message holds beside their words: files, and text that is marked as evictable."""

from collections.abc import Iterator

from hotset.base.jsonio import Json
from hotset.base.text import Span
from hotset.core.conversation.blocks import EVICTABLE, Attachment, Block, Kind
from hotset.errors import HotsetError
from hotset.wire import media

OPEN, CLOSE = "<hotset-evictable>", "</hotset-evictable>"
MARKS = ("cache_control", "prompt_cache_breakpoint")


def evictable(text: str) -> str:
    """The text, marked as free to leave the user's message that it is put in."""
    if not isinstance(text, str):
        raise HotsetError(f"evictable takes one string, and was given a {type(text).__name__}.")
    return OPEN + text.replace(CLOSE, CLOSE.replace("/", "\\/")) + CLOSE


def marks_of(part: Json) -> Json:
    return {key: part[key] for key in MARKS if part.get(key)}


def holding(part: Json, at: int, label: str, heading: str = "") -> Attachment:
    """A file or a search result, which is part number `at` of its message."""
    text = media.text_in(part)
    block = Attachment(Kind.OTHER, at, heading + (text or ""), label=label, part=at)
    block.citable = media.is_citable(part)
    if text is None:
        # Clients move their cache marks, and the ref must not change with that.
        block.media = [{key: value for key, value in part.items() if key not in MARKS}]
        block.hidden_tokens, block.images = media.tokens(part), int(media.is_image(part))
    return block


def is_among(part: Json) -> bool:
    """Not speech: it comes back only in a user's message, which a framework cannot add."""
    is_file = media.is_attachment(part) and part.get("type") != media.SPEECH
    return is_file or media.text_in(part) is not None


def file_block(part: Json, at: int) -> Attachment:
    return holding(part, at, media.label(part))


def split(block: Block, at: int) -> list[Block]:
    """A block of the user's, as each text that is marked in it and the words that remain."""
    if block.kind is not Kind.TEXT or OPEN not in block.text:
        return [block]
    text, blocks, typed, reached = block.text, list[Block](), [], 0
    for start, end in _marked(text):
        inner = text[start + len(OPEN) : end - len(CLOSE)]
        blocks.append(
            Attachment(Kind.OTHER, block.slot, inner, label=EVICTABLE, part=at, span=(start, end))
        )
        typed.append(text[reached:start])
        reached = end
    rest = "".join([*typed, text[reached:]])
    return [*blocks, Block(Kind.TEXT, block.slot, rest)] if rest.strip() else blocks


def _marked(text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(OPEN, end)) >= 0 and (end := text.find(CLOSE, start)) >= 0:
        end += len(CLOSE)
        yield start, end
