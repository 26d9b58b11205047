"""A recall reads inside a document, and gives one that is too large in parts."""

import base64
import io
import re

import pytest
from pypdf import PdfReader, PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import hotset
from hotset.session import reading
from hotset.wire import documents, media
from tests.engine.rig import RECALL, Rig
from tests.engine.test_attachments import attachment
from tests.engine.test_detaching import APIS, answer, attach, checked, files_in, refs_in
from tests.engine.test_files import SEEN
from tests.providers import Agent, Call, Reply

BUDGET = 12_000


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def report(pages, lines=25):
    """Page n is 600 + n points wide, and has so many lines of text."""
    writer, file = PdfWriter(), io.BytesIO()
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for n in range(1, pages + 1):
        page, stream = writer.add_blank_page(600 + n, 800), DecodedStreamObject()
        said = "".join(
            f"(Clause {n}.{m} sets the fee at {n * 91 + m} euros) ' " for m in range(lines)
        )
        stream.set_data(f"BT /F1 10 Tf 14 TL 50 750 Td {said} ET".encode())
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        page.replace_contents(stream)
    writer.write(file)
    return attachment("document", "application/pdf", file.getvalue())


def pages_in(file):
    pages = PdfReader(io.BytesIO(base64.b64decode(media.encoded(file)))).pages
    return [int(page.mediabox.width) - 600 for page in pages]


def recalled(api, file, **arguments):
    """What the provider is sent once the model has asked for a file that has left."""
    rig = Rig(api, budget=BUDGET)
    agent = rig.agent()
    attach(agent, file, "Read it.")
    answer(agent)

    def recall(prompt):
        return Reply(calls=[Call(RECALL, {"ref": refs_in(prompt)[0]} | arguments)], usage=False)

    rig.ask(agent.say("What was the fee?"), recall, SEEN)
    size = rig.record.size + sum(message.tokens for message in rig.exchange.hidden)
    assert size * rig.record.ratio <= BUDGET and not rig.refusals
    return rig.seen.of("result")[-1].text, files_in(rig.seen)


def left(*files):
    window, agent = hotset.Window(BUDGET, embedder=None), Agent("", "chat", stream=False)
    attach(agent, *files, "Read it.")
    answer(agent)
    return window, refs_in(checked(agent.say("Well?"), window))[0]


@pytest.mark.parametrize("api", APIS)
def test_pdf_larger_than_the_budget_comes_back_as_text(api):
    text, files = recalled(api, report(30))

    assert not files and "[page 1]\nClause 1.0 sets the fee at 91 euros" in text
    assert "ask for lines" in text and "pages 3-5" in text


def test_parts_of_the_text_add_up_to_all_of_it():
    window, ref = left(report(30))
    parts = [window.recall(ref)]
    while more := re.search(r"ask for lines (\d+-\d+)", parts[-1]):
        parts.append(window.recall(ref, lines=more[1]))

    clauses = re.findall(r"Clause (\d+\.\d+)", "".join(parts))
    assert len(parts) > 1 and clauses == [f"{n}.{m}" for n in range(1, 31) for m in range(25)]


def test_searches_read_inside_a_pdf():
    window, ref = left(report(30, lines=5))

    assert "Clause 27.3" in window.recall(ref, grep="2460 euros")
    assert "Clause 27.3" in window.recall(query="which fee is 2460").split("[lines")[1]


@pytest.mark.parametrize("api", APIS)
def test_asked_pages_come_back_as_a_pdf_of_their_own(api):
    text, (file,) = recalled(api, report(30, lines=2), lines="pages 17-18")

    assert pages_in(file) == [17, 18] and text == "[pages 17-18 of 30]"


def test_scan_comes_back_some_pages_at_a_time():
    text, (file,) = recalled("messages", report(30, lines=0))

    last = pages_in(file)[-1]
    assert pages_in(file) == [*range(1, last + 1)] and f"pages {last + 1}-30" in text


def test_pages_come_as_text_where_no_file_can_and_a_wrong_number_is_told():
    window, ref = left(report(30, lines=2))

    assert re.findall(r"Clause (\d+)\.0", window.recall(ref, lines="p. 29-99")) == ["29", "30"]
    assert window.recall(ref, lines="page 31") == "It has pages 1-30."


@pytest.mark.parametrize("api", ["responses", "gemini"])
def test_text_file_is_sized_by_its_text_and_gives_whole_rows(api):
    rows = "".join(f"{n},customer {n},{n * 7}\n" for n in range(4_000))
    file = attachment("document", "text/csv", f"id,name,total\n{rows}".encode())

    text, files = recalled(api, file, grep="customer 3999,")

    assert not files and "id,name,total" in text and "3999,customer 3999,27993" in text


def test_long_pdf_is_read_a_little_further_by_each_recall(monkeypatch):
    window, ref = left(report(12, lines=1))
    clock = iter(range(10**6))
    fake = type("Clock", (), {"monotonic": clock.__next__, "thread_time": float})
    monkeypatch.setattr(reading, "time", fake)
    monkeypatch.setattr(documents, "time", fake)

    answers = [window.recall(ref, grep="Clause 12") for _ in range(6)]

    assert "not been read yet" in answers[0] and "1092" not in answers[0]
    assert "not been read yet" not in answers[-1] and "1092" in answers[-1]


def test_page_that_cannot_be_read_costs_only_itself(monkeypatch):
    monkeypatch.setattr(documents, "LARGEST_PAGE", 500)
    window, _ = left(report(10, lines=25), report(10, lines=1))

    assert "Clause 9.0" in window.recall(grep="Clause 9")
    assert "Clause 9.1" not in window.recall(grep="Clause 9")
