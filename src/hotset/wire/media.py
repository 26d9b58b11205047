"""What images, sound and documents cost, by the vendors' rules. Usage corrects these guesses.

Sources: platform.claude.com/docs/en/build-with-claude/vision and /pdf-support,
platform.openai.com/docs/guides/images-vision and /realtime-costs, and
ai.google.dev/gemini-api/docs/tokens.
"""

import logging
import re
import wave
from base64 import b64decode
from collections.abc import Callable, Sequence
from io import BytesIO
from math import ceil, inf
from typing import TYPE_CHECKING, NamedTuple

import imagesize

from hotset.base.jsonio import Json
from hotset.base.text import shorten
from hotset.base.tokens import count_tokens
from hotset.core.conversation.tools import arguments_text
from hotset.providers import ANTHROPIC, GOOGLE, OPENAI

if TYPE_CHECKING:
    from pypdf import PageObject

IMAGE_TOKENS = 1_200
"""For an image whose size does not show."""
UNSEEN_PAGES = 5
"""For a document that is only named, or cannot be read."""
AUDIO_BYTES = 8_000
"""In a second of compressed speech, at 64 kbit/s."""
UNHEARD_SECONDS = 120
HEADER_CHARS = 2**18
PDF_HEADER_CHARS = 1_376
"""Of base64. Readers take a header anywhere in the first 1,024 bytes."""
# A text may speak of the header, but has no comment or object on the line after it.
_PDF_HEADER = re.compile(rb"%PDF-\d\.\d\s+(?:%|\d+ \d+ obj)")
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
"""The first that fits is taken. Other code pages cannot be told from these by a table of names."""
_DOCUMENTS = ("document", "file", "input_file")
SPEECH = "input_audio"
LONGEST_NAME = 60
_NAME_KEYS = ("title", "filename", "displayName", "display_name")
_DATA_KEYS = ("data", "file_data", "base64", "url", "image_url")
_GEMINI_KEYS = ("inlineData", "inline_data", "fileData", "file_data")

# It would quote the document in the log.
logging.getLogger("pypdf").propagate = False
logging.getLogger("pypdf").addHandler(logging.NullHandler())


class _Rules(NamedTuple):
    image: Callable[[int, int], float]
    page: int
    second: int
    """Of sound."""
    ratio: float


def _claude_image(width: int, height: int) -> float:
    scale = min(2576 / max(width, height), 1)
    return min(ceil(width * scale / 28) * ceil(height * scale / 28), 4_784)


def _openai_image(width: int, height: int) -> float:
    return 1.2 * min(ceil(width / 32) * ceil(height / 32), 2_500)


def _gemini_image(width: int, height: int) -> float:
    return 258 * min(ceil(width / 768) * ceil(height / 768), 16)


_CLAUDE = _Rules(_claude_image, 2_250, 10, ANTHROPIC.ratio)
_OPENAI = _Rules(_openai_image, 1_500, 10, OPENAI.ratio)
_GEMINI = _Rules(_gemini_image, 560, 32, GOOGLE.ratio)


def is_image(part: Json) -> bool:
    return "image" in (kind := _kind(part)) and not kind.endswith("_call")


def is_audio(part: Json) -> bool:
    return "audio" in _kind(part)


def _kind(part: Json) -> str:
    blob = _gemini_blob(part)
    return str(part.get("type") or blob.get("mimeType") or blob.get("mime_type"))


def is_attachment(part: Json) -> bool:
    is_file = part.get("type") in (*_DOCUMENTS, SPEECH)
    return is_image(part) or is_file or bool(_gemini_blob(part))


def label(part: Json) -> str:
    """What it is, and its name if it has one."""
    kind = "image" if is_image(part) else _kind(part).removeprefix("input_")
    holders = [each for each in (part, part.get("file"), _gemini_blob(part)) if type(each) is dict]
    name = next((holder[key] for holder in holders for key in _NAME_KEYS if holder.get(key)), "")
    return shorten(f"{kind} {name}", LONGEST_NAME)


def text_in(part: Json) -> str | None:
    """All that a search result or a text document says. None for any other part."""
    match part:
        case {"type": "document", "source": {"type": "text", "data": str(content)}}:
            names = [part.get("title"), part.get("context")]
        case {"type": "document", "source": {"type": "content", "content": content}}:
            names = [part.get("title"), part.get("context")]
        case {"type": "search_result", "content": content}:
            names = [part.get("title"), part.get("source")]
        case _:
            return None
    listed = content if isinstance(content, list) else [{"text": content}]
    texts = [each.get("text") if isinstance(each, dict) else None for each in listed]
    if not all(isinstance(text, str) for text in texts):
        return None
    return "\n".join(str(text) for text in (*names, *texts) if text)


def is_citable(part: Json) -> bool:
    return isinstance(setting := part.get("citations"), dict) and bool(setting.get("enabled"))


def tokens(part: Json) -> int:
    """Of any part that is not text, in our own tokens."""
    rules = _GEMINI if _gemini_blob(part) else _CLAUDE if "source" in part else _OPENAI
    if is_image(part):
        size = _dimensions(encoded(part))
        return round(rules.image(*size) / rules.ratio) if size else IMAGE_TOKENS
    if is_audio(part):
        return ceil(_seconds(encoded(part)) * rules.second / rules.ratio)
    source = part.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    if is_attachment(part) and not is_text:
        if text := plain_text(part):
            return count_tokens(text)
        return round((len(pdf_pages(part)) or UNSEEN_PAGES) * rules.page / rules.ratio)
    text = arguments_text(part)
    is_sealed = len(text) > 2_000 and " " not in text[500:1500] and text[500:1500].isascii()
    return len(text) // 50 if is_sealed else count_tokens(text)


def _gemini_blob(part: Json) -> Json:
    return next((part[key] for key in _GEMINI_KEYS if isinstance(part.get(key), dict)), {})


def encoded(part: Json) -> str:
    """Its base64, wherever its API puts that."""
    holders = (
        part,
        part.get("source"),
        part.get("image_url"),
        part.get("file"),
        part.get(SPEECH),
        _gemini_blob(part),
    )
    for holder in holders:
        for key in _DATA_KEYS if isinstance(holder, dict) else ():
            if holder and isinstance(value := holder.get(key), str):
                return value.partition(",")[2] if value.startswith("data:") else value
    return ""


def _dimensions(data: str) -> tuple[int, int] | None:
    try:
        width, height = imagesize.get(BytesIO(b64decode(data[:HEADER_CHARS])))
    except Exception:
        # A damaged file is the provider's to refuse, and readers fail on one in many ways.
        return None
    return (width, height) if min(width, height) > 0 else None


def _seconds(data: str) -> float:
    if len(data) < 2_000 and (not data or "://" in data):
        return UNHEARD_SECONDS
    try:
        with wave.open(BytesIO(b64decode(data[:HEADER_CHARS]))) as sound:
            rate = sound.getframerate() * sound.getsampwidth() * sound.getnchannels()
    except Exception:
        rate = AUDIO_BYTES
    # A recording that was streamed has no true length in its header.
    return len(data) * 0.75 / max(rate, AUDIO_BYTES)


def is_pdf(part: Json) -> bool:
    start = encoded(part)[:PDF_HEADER_CHARS]
    try:
        return start.startswith("JVBER") or bool(_PDF_HEADER.search(b64decode(start)))  # %PDF
    except ValueError:
        return False


def pdf_pages(part: Json) -> Sequence["PageObject"]:
    """Empty for a file that is damaged, or needs a password."""
    if not is_pdf(part):
        return []
    from pypdf import PdfReader

    try:
        pages = PdfReader(BytesIO(b64decode(encoded(part)))).pages
        return pages if len(pages) else []
    except Exception:
        return []


def plain_text(part: Json) -> str | None:
    """Of a file that is text, such as CSV, though it came as bytes."""
    if is_image(part) or is_audio(part) or is_pdf(part) or not (data := encoded(part)):
        return None
    from charset_normalizer import from_bytes

    try:
        raw = b64decode(data, validate=True)
    except ValueError:
        # A framework gives a text as it is.
        return data if part.get("data") is data and any(c in data for c in " \n,") else None
    # Its own ranking is for prose, and takes valid UTF-8 with many symbols for something else.
    found = from_bytes(raw, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    text = str(min(found, key=lambda match: ENCODINGS.index(match.encoding), default=""))
    return None if "\0" in text else text
