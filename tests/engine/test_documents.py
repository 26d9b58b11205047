"""A recall reads inside a document, and gives one that is too large in parts."""

import base64
import io
import re

import pytest
from pypdf import PdfReader, PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import hotset
from hotset.base.tokens import count_tokens
from hotset.session import reading
from hotset.wire import documents, media
from tests.engine.rig import RECALL, Rig, read
from tests.engine.test_attachments import attachment, png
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


def bytes_of(file):
    return base64.b64decode(media.encoded(file))


def as_pdf(data):
    return attachment("document", "application/pdf", data)


def locked():
    writer, file = PdfWriter(clone_from=io.BytesIO(bytes_of(report(30, lines=1)))), io.BytesIO()
    writer.encrypt("secret")
    writer.write(file)
    return as_pdf(file.getvalue())


@pytest.mark.parametrize(
    ("lines", "pages"),
    [
        ("pages 3, 7", [3, 7]),
        ("Page 7 and page 3", [3, 7]),
        ("p3-p4, 30-end", [3, 4, 30]),
        ("pages 2 to 3 of file 1", [2, 3]),
    ],
)
def test_pages_may_be_listed(lines, pages):
    _, (file,) = recalled("messages", report(30, lines=2), lines=lines)
    window, ref = left(report(30, lines=2))

    assert pages_in(file) == pages
    assert re.findall(r"Clause (\d+)\.0", window.recall(ref, lines=lines)) == [*map(str, pages)]


def test_pages_are_never_taken_for_lines():
    window, ref = left(report(30, lines=2))
    table, table_ref = left(attachment("document", "text/csv", b"1,a\n" * 9_000))

    assert window.recall(ref, lines="the page after 3").startswith("Give `lines`")
    assert table.recall(table_ref, lines="pages 3-5").startswith("Only a PDF has pages")


@pytest.mark.parametrize("search", [{"grep": "Clause"}, {"query": "Clause fee"}])
def test_search_keeps_to_its_pages(search):
    window, ref = left(report(30, lines=2))

    found = window.recall(ref, lines="pages 3-4, 9", **search)

    assert set(re.findall(r"Clause (\d+)\.", found)) == {"3", "4", "9"}


def test_line_has_the_same_number_in_a_search_of_some_pages():
    window, ref = left(report(30, lines=2))

    number = re.search(r"(\d+): Clause 9.1", window.recall(ref, lines="p. 3, 9", grep="9.1"))[1]

    assert "Clause 9.1" in window.recall(ref, lines=number)


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (report(30, lines=0), "pages 1-30. Scanned"),
        (locked(), "needs a password"),
        (as_pdf(bytes_of(report(30))[:6_000]), "damaged"),
        (attachment("document", "application/zip", b"PK\3\4\0\0\xff"), "Only PDFs and text"),
    ],
)
def test_search_says_what_it_could_not_read(file, why):
    window, ref = left(file, report(30, lines=1))

    assert why in window.recall(ref, grep="fee") and why in window.recall(query="fee")


def test_pages_of_a_locked_pdf_are_not_called_too_large():
    window, ref = left(locked(), report(30, lines=1))

    assert "needs a password" in window.recall(ref, lines="pages 3-4")


@pytest.mark.parametrize("before", [b"\xef\xbb\xbf", b"\r\n", b"x" * 1_000])
def test_pdf_may_have_bytes_before_its_header(before):
    window, ref = left(as_pdf(before + bytes_of(report(30, lines=1))))

    assert "Clause 27.0" in window.recall(ref, lines="page 27")


def test_text_that_speaks_of_the_header_is_no_pdf():
    assert not media.is_pdf(attachment("document", "text/csv", b"type,magic\npdf,%PDF-1.7\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_text_file_is_the_same_in_each_encoding_of_a_spreadsheet(encoding):
    text = "id,name\n" + "".join(f"{n},Muñoz à {n} €\n" for n in range(3_000))
    file = attachment("document", "text/csv", text.encode(encoding))
    window, ref = left(file)

    assert media.tokens(file) == count_tokens(text)
    assert "2999,Muñoz à 2999 €" in window.recall(ref, grep="à 2999")


def test_utf_8_with_many_symbols_is_not_taken_for_a_code_page():
    text = r'_MARGIN = re.compile(r"\s*+(?:\d++[→\t|]|(?:[\w./@-]{1,200}[:-])?\d++[:-])")'

    assert media.plain_text(attachment("document", "text/plain", text.encode())) == text


def arrived(*files):
    rig = Rig("messages", budget=BUDGET)
    agent = rig.agent().say("What does clause 17.11 set the fee at, 1558?")
    rig.ask(agent.recite(Call("Read", {"file_path": "a.pdf"}), list(files)), SEEN)
    return rig, agent


def asking(**arguments):
    def recall(prompt):
        ref = re.search(r"hotset:\w+", prompt.of("result")[0].text)[0]
        return Reply(calls=[Call(RECALL, {"ref": ref} | arguments)], usage=False)

    return recall


@pytest.mark.parametrize(
    ("lines", "said", "given"),
    [
        (None, "No room for file 2 of 3", 2),
        ("file 3", "[file 3 of 3]", 1),
        ("file 2", 'give `lines` as "file 2, pages', 1),
        ("pages 10-11", "[file 2, pages 10-11 of 30]", 1),
        ("file 1, page 10", "File 1 has pages 1-3.", 0),
        ("file 4", "It has files 1-3.", 0),
    ],
)
def test_each_file_of_a_result_can_be_reached(lines, said, given):
    rig, agent = arrived(report(3, lines=1), report(30, lines=0), png(100, 100))

    rig.ask(agent.say("More."), asking(lines=lines), SEEN)

    assert said in rig.seen.of("result")[-1].text and len(files_in(rig.seen)) == given


def test_pdf_too_large_to_arrive_shows_its_text():
    rig, _ = arrived(report(30, lines=3))

    assert len(re.findall("Clause", rig.seen.of("result")[0].text)) == 90
    assert not files_in(rig.seen) and not rig.refusals


def test_long_text_of_such_a_pdf_is_steered_by_the_question_and_then_stays_the_same():
    rig, agent = arrived(report(40))
    text = rig.seen.of("result")[0].text
    rig.restart()

    rig.ask(agent.say("Page 5?"), asking(lines="page 5"), SEEN)

    assert text.startswith("[too long, shown in part") and "Clause 17.11 " in text
    assert BUDGET / 3 < count_tokens(text) < BUDGET
    assert rig.seen.of("result")[0].text == text
    assert [*map(pages_in, files_in(rig.seen))] == [[5]]


def test_text_of_such_a_pdf_is_found_once_and_leaves_like_any_other():
    rig, agent = arrived(report(40))
    for n in range(12):
        read(agent.say("Go on."), n, 1_500)
        rig.ask(agent, SEEN)
        assert rig.record.size * rig.record.ratio <= BUDGET

    rig.ask(agent.say("And?"), asking(ref=None, grep="Clause 23.7 "), SEEN)

    assert rig.seen.of("result")[-1].text.count("Clause 23.7 ") == 1


def test_scan_too_large_to_arrive_says_how_to_read_it():
    text = arrived(report(30, lines=0))[0].seen.of("result")[0].text

    assert "step 1, 1 attachment;" in text and "shown in part" not in text and "pages 1-3" in text
