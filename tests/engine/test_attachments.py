"""Images and documents are sized by the vendors' rules, and usage corrects the guess."""

import base64
import io
import struct

import pytest
from pypdf import PdfWriter

import hotset
from tests.engine.rig import read
from tests.providers import Agent, Call


def png(width, height, padding=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return attachment("image", "image/png", header + bytes(20 + padding))


def pdf(pages, title=""):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(600, 800)
    writer.add_metadata({"/Title": title})
    writer.write(file)
    return attachment("document", "application/pdf", file.getvalue())


def attachment(kind, media_type, data):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def begun():
    return Agent("", "messages", model="claude-sonnet-4-5", stream=False).say("Look.")


def given(agent, part):
    return agent.recite(Call("Read", {"file_path": f"f{len(agent.history)}"}), [part])


def attached(packed):
    parts = [p for m in packed["messages"] if isinstance(m["content"], list) for p in m["content"]]
    results = [part for part in parts if part["type"] == "tool_result"]
    return [result for result in results if isinstance(result["content"], list)]


@pytest.mark.parametrize(
    ("part", "least", "most"),
    [
        (png(200, 200), 50, 100),
        (png(1_000, 1_000), 1_250, 1_400),
        (png(8_000, 6_000), 4_700, 4_850),
        (pdf(20), 30_000, 60_000),
        ({"type": "document", "source": {"type": "file", "file_id": "f"}}, 1_500, 15_000),
        (attachment("document", "application/pdf", b"%PDF-1.7 damaged"), 1_500, 15_000),
        (attachment("image", "image/jpeg", b"\xff\xd8\xff damaged"), 500, 2_000),
    ],
    ids=["icon", "screen", "photo", "pdf", "named", "bad pdf", "bad image"],
)
def test_first_guess_follows_the_vendors_rule(part, least, most):
    window = hotset.Window(100_000)
    window.pack(given(begun(), part).body())

    assert least <= window.report.blocks[-1].tokens <= most


def test_dense_documents_are_held_to_the_budget_once_usage_has_shown_one(tmp_path):
    agent = begun()
    for n in range(5):
        with hotset.Window(100_000, store=tmp_path / "store.db") as window:
            counted = 300 + 40_000 * len(attached(window.pack(given(agent, pdf(2, str(n))).body())))
            window.observe({"input_tokens": counted, "output_tokens": 1})
        assert counted <= 100_000


def test_light_document_makes_neither_itself_nor_the_text_seem_other_than_it_is():
    window, agent = hotset.Window(100_000), given(begun(), pdf(20))
    window.pack(agent.body())
    window.observe({"input_tokens": 3_300, "output_tokens": 1})
    read(agent, "a", 5_000)
    window.pack(agent.body())

    assert 7_000 < window.report.tokens < 11_000


def test_oldest_images_leave_before_there_are_too_many():
    window, agent = hotset.Window(150_000), begun()
    for n in range(101):
        given(agent, png(20, 20 + n))

    left = attached(window.pack(agent.body()))

    assert 0 < len(left) <= 100 and left[-1]["content"] == [png(20, 120)]
