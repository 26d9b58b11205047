"""Records, tables, web pages and prose: what stays of them, and what a recall gives back."""

import json
from decimal import Decimal

import pytest

from hotset.base.structure import structure_of
from hotset.base.tokens import count_tokens
from hotset.core.prompt.warnings import explained
from tests.engine.rig import Rig
from tests.providers import Call, Reply

BUDGET = 6_000
FACT = "In Norway the warranty for the Kestrel heat pump lasts eleven years."
STYLE = "<style>" + ".menu { color: teal; margin: 0 }\n" * 400 + "</style>"


def orders(count, page=0):
    return [
        {"id": f"ORD-{page}-{n}", "state": "held" if n == count // 2 else "sent", "to": {"zip": n}}
        for n in range(count)
    ]


def table(rows, separator, rule=""):
    lines = [separator.join([row["id"], row["state"], str(row["to"]["zip"])]) for row in rows]
    return "\n".join([separator.join(["id", "state", "zip"]) + rule, *lines])


def paragraphs(count, page=0):
    return [
        f"Group {page}-{n} met to go over the plans for the quarter. " * 3 for n in range(count)
    ]


def with_fact(parts):
    return [*parts[: len(parts) // 2], FACT, *parts[len(parts) // 2 :]]


def web_page(parts):
    body = "".join(f'<p class="copy">{part}</p>' for part in parts)
    return f"<!DOCTYPE html><html><head>{STYLE}</head><body><h1>Notes</h1>{body}</body></html>"


LISTS = {
    "one line": lambda rows: json.dumps({"orders": rows, "next_cursor": "c_77"}),
    "indented": lambda rows: json.dumps({"data": {"orders": rows}, "cursor": "c_77"}, indent=1),
    "json lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "python": lambda rows: str(
        [row | {"note": None, "sum": Decimal(1), "by": ("O'Neil",)} for row in rows]
    ),
    "csv": lambda rows: table(rows, ","),
    "psql": lambda rows: table(rows, " | ", "\n---+---+---") + "\n(more after c_77)",
    "aligned": lambda rows: table(rows, "   "),
}


def shown(task, *results, tool="fetch_page", **arguments):
    rig = Rig("messages", budget=BUDGET)
    agent = rig.agent().say(task)
    for page, result in enumerate(results):
        call = Call(tool, {"page": page} | arguments)
        rig.ask(agent, Reply(calls=[call]))
        agent.give(call, result)
    rig.ask(agent)
    return rig, "\n".join(rig.seen.results.values())


@pytest.mark.parametrize("form", LISTS)
def test_long_list_keeps_its_count_its_cursor_and_its_rare_record(form):
    text = LISTS[form](orders(1_000))
    rig, seen = shown("Go on.", text, tool="list_orders")

    assert rig.seen.tokens <= BUDGET and "1000 records" in seen and "ORD-0-500" in seen
    assert ("c_77" in seen) == ("c_77" in text) and text[:10] in seen
    assert seen.count("ORD-") == seen.count("sent") + seen.count("held")
    assert seen.count("{") == seen.count("}")


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize("asked", [{"grep": "ORD-0-777"}, {"query": "777"}], ids=["grep", "query"])
def test_recall_gives_a_whole_record_with_its_header(form, asked):
    rig, _ = shown("Go on.", LISTS[form](orders(1_000)), tool="list_orders")
    answer = rig.exchange.recall(asked).text

    assert answer.count("ORD-") == answer.count("sent") == 1 and "zip" in answer


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize("lines", ["7", "6-9", "5-"])
def test_recall_of_lines_gives_whole_records_under_their_header(form, lines):
    rig, _ = shown("Go on.", LISTS[form](orders(3_000)), tool="list_orders")
    ref = rig.exchange.views[1].step.results[0].ref

    answer = rig.exchange.recall({"ref": ref, "lines": lines}).text

    assert answer.count("ORD-") == answer.count("sent") + answer.count("held") > 0
    assert "zip" in answer and answer.count('"id"') == answer.count('"zip"')


@pytest.mark.parametrize("later", [0, 4], ids=["on arrival", "evicted"])
def test_passage_of_a_long_record_stays_under_its_own_address(later):
    texts = [paragraphs(50, page) for page in range(7)]
    texts[5] = with_fact(texts[5])
    found = [{"url": f"site.test/{n}", "text": "\n".join(text)} for n, text in enumerate(texts)]
    others = ("\n".join(paragraphs(40, page)) for page in range(10, 10 + later))

    _, seen = shown("How long is the Kestrel warranty?", json.dumps({"results": found}), *others)

    assert "7 records" in seen and FACT in seen.partition("site.test/5")[2].partition("site.")[0]


def test_rare_records_outlast_the_rest_of_their_lists():
    _, seen = shown("Go on.", *(LISTS["one line"](orders(80, page)) for page in range(5)))

    assert all(f"ORD-{page}-40" in seen for page in range(5)) and seen.count("ORD-") < 300


@pytest.mark.parametrize("tool", ["question", "skill"])
def test_business_tool_is_not_pinned_for_its_name(tool):
    pages = ("\n".join(paragraphs(50, page)) for page in range(5))
    rig, _ = shown("Go on.", *pages, tool=tool, questions=["Which?"])

    assert rig.seen.tokens <= BUDGET and not rig.record.warnings


def test_warning_names_what_is_large():
    pages = ("\n".join(paragraphs(80, page)) for page in range(3))
    rig, _ = shown("Go on.", *pages, tool="ask_user")
    said = explained(rig.record.warnings[0], rig.record, rig.exchange.views)

    assert "The largest: results of ask_user (" in said


def test_web_page_shows_its_text_and_not_its_styles():
    _, seen = shown("How long is the Kestrel warranty?", web_page(with_fact(paragraphs(200))))

    assert FACT in seen and "Notes" in seen and "teal" not in seen and "<p" not in seen


def test_html_file_that_is_read_stays_exact():
    _, seen = shown("Fix it.", web_page(paragraphs(200)), tool="Read", file_path="index.html")

    assert "<style>.menu { color: teal; margin: 0 }\n" in seen


@pytest.mark.parametrize(
    ("task", "arguments"), [("Kestrel's warranty?", {}), ("Go on.", {"query": "kestrel warranty"})]
)
def test_question_or_query_steers_what_stays(task, arguments):
    rig, arrived = shown(task, "\n\n".join(with_fact(paragraphs(400))), **arguments)
    pages = [with_fact(paragraphs(30)), *(paragraphs(30, page) for page in range(1, 7))]
    _, later = shown(task, *map("\n\n".join, pages), **arguments)

    assert FACT in arrived and BUDGET * 0.4 < rig.seen.tokens <= BUDGET
    assert FACT in later and "[evicted" in later


@pytest.mark.parametrize(
    "text",
    [
        LISTS["one line"](orders(50))[:-40],
        LISTS["csv"](orders(100)).replace("held", "held,up"),
        web_page(paragraphs(9)).replace("</style>", ""),
        "[" * 50_000,
        "<html>" + "<script <!-- <a b='" * 20_000,
        "".join(f"  {n}→    return the total\n" for n in range(100, 130)),
    ],
    ids=["cut json", "ragged", "unclosed", "deep", "soup", "numbered"],
)
def test_broken_input_is_plain_text(text):
    assert structure_of(text) is None


@pytest.mark.parametrize("form", [*LISTS.values(), lambda rows: web_page(map(str, rows))])
def test_rows_joined_are_the_text(form):
    text = "Exit code 0\r\n" + form(orders(300)).replace("\n", "\r\n") + "\nDone"

    assert "".join(structure_of(text).rows(text)) == text


def test_numbered_source_is_not_a_table():
    source = "".join(f"{n:6}\ttotal_{n}(rate)\n" for n in range(1, 200))

    assert structure_of(source) is None


ROWS = [f"ORD-{n},Ann Lee,{n}.50" for n in range(40)]


@pytest.mark.parametrize(
    ("header", "after"),
    [
        ("id,name,amount\n\n", ""),
        ("id,name,amount\n,,\n", ""),
        ("id,name,amount\n,,euros\n", ""),
        ("id,nome\u0301 ✅,amount in €\n", ""),
        ("\x1b[1mid\x1b[0m,name,amount\n", ""),
        ("id,name: full,amount [EUR]\n", ""),
        ("id,name,amount\n", "\nTotal,,800"),
    ],
    ids=["blank", "empty row", "units", "symbols", "colours", "brackets", "total"],
)
def test_table_as_a_spreadsheet_saves_it_has_its_own_header_and_count(header, after):
    text = "Orders,,\n" + header + "\n".join(ROWS) + after
    structure = structure_of(text)

    named = [text[a:b] for a, b, kind in structure.stretches() if kind.name == "HEADER"]
    assert (named, structure.summary) == ([header], "40 records")


def test_part_of_a_web_page_shows_its_text_and_not_its_styles():
    body = "".join(f'<p class="copy">{part}</p>' for part in with_fact(paragraphs(400)))
    _, seen = shown("How long is the warranty in Norway?", f"<div>{STYLE}{body}</div>")

    assert FACT in seen and "teal" not in seen and "<p" not in seen


def test_a_value_that_is_written_unlike_the_others_stays():
    prices = [f"{n * 1.37:.2f}" if n != 611 else "$83.70" for n in range(1_000)]
    text = "item,price\n" + "\n".join(f"part {n},{price}" for n, price in enumerate(prices))

    assert "part 611,$83.70" in shown("Go on.", text)[1]


def test_a_question_finds_words_that_json_has_escaped():
    rows = [{"id": n, "note": f"第{n}次例会的记录"} for n in range(1_000)]
    rows[700]["note"] = "挪威热泵保修十一年"

    _, seen = shown("挪威的热泵保修多久", json.dumps([r | {"by": r["id"]} for r in rows]))

    assert '"id": 700' in seen and '"id": 650' not in seen


def test_a_title_that_matches_the_question_brings_its_section():
    sections = [f"## Meeting {n}\n\n{part}\n" for n, part in enumerate(paragraphs(300))]
    sections[150] = "## Kestrel warranty\n\nIt lasts eleven years.\n"

    _, seen = shown("What is the Kestrel warranty?", "\n".join(sections), tool="web_fetch")

    assert "It lasts eleven years." in seen


@pytest.mark.parametrize(("grep", "found"), [("ORD-0-321<", "<td>"), ("ORD-0-321", "state")])
def test_search_of_a_web_pages_table_gives_a_row_under_its_header(grep, found):
    cells = ([row["id"], row["state"]] for row in orders(900))
    body = "".join(f"<tr><td>{id_}</td><td>{state}</td></tr>\n" for id_, state in cells)
    head = "<html><body><table><tr><th>id</th><th>state</th></tr>\n"
    rig = Rig("messages", budget=BUDGET)
    agent = rig.agent().say("Go on.")
    agent.recite(Call("fetch_page", {}), f"{head}{body}</table></body></html>")
    recall = Call("hotset_recall", {"grep": grep})

    rig.ask(agent, Reply(calls=[recall]), Reply("Found."))

    answer = rig.seen.results[recall.id]
    assert "ORD-0-321" in answer and found in answer and ("<td>" in answer) == (found == "<td>")


def with_table(parts):
    rows = "\n".join(f"| Model {n} | {n * 7} | {n % 9} |" for n in range(120))
    rows = rows.replace("Model 90 ", "Kestrel ")
    prices = f"```\nprices --all\n```\n\n| Pump | Watts | Warranty |\n|:--|--:|---|\n{rows}\n"
    return "\n\n".join(["# Notes", *parts[:100], prices, *parts[100:]])


@pytest.mark.parametrize("tool", ["web_fetch", "run_report"])
@pytest.mark.parametrize("later", [0, 4], ids=["on arrival", "evicted"])
def test_row_of_a_table_among_prose_stays_under_its_header(tool, later):
    others = ("\n".join(paragraphs(40, page)) for page in range(10, 10 + later))

    _, seen = shown("Tell me of the Kestrel.", with_table(paragraphs(300)), *others, tool=tool)

    assert "| Kestrel | 630 | 0 |" in seen.partition("| Pump | Watts | Warranty |")[2]
    assert "Model 40 " not in seen


@pytest.mark.parametrize("asked", [{"grep": "Kestrel"}, {"query": "Kestrel"}, {"lines": "298-301"}])
def test_recall_gives_a_row_of_a_table_among_prose_under_its_header(asked):
    rig, _ = shown("Go on.", with_table(paragraphs(300)), tool="web_fetch")
    ref = rig.exchange.views[1].step.results[0].ref

    answer = rig.exchange.recall(asked | {"ref": ref}).text

    assert "| Kestrel | 630 | 0 |" in answer.partition("| Pump | Watts | Warranty |")[2]


ENCODERS = {
    "python": json.dumps,
    "go": lambda value: json.dumps(value).replace("<", "\\u003c").replace(">", "\\u003e"),
    "php": lambda value: json.dumps(value, ensure_ascii=False, indent=1).replace("/", "\\/"),
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("pages", [1, 4])
def test_web_page_inside_json_shows_its_text_and_not_its_styles(encoder, pages):
    parts = [f'{part} "Tromsø" 🌲' for part in paragraphs(150)]
    found = [{"address": f"site-{n}.test", "body": web_page(parts)} for n in range(pages)]
    found[-1]["body"] = web_page(with_fact(parts))
    text = ENCODERS[encoder](found if pages > 1 else found[0])

    rig, seen = shown("How long is the Kestrel warranty?", text)

    assert FACT in seen.partition(found[-1]["address"])[2] and '"Tromsø" 🌲' in seen
    assert "teal" not in seen and "class=" not in seen and "\\" not in seen
    assert FACT in rig.exchange.recall({"query": "Norway"}).text


def test_a_closing_bracket_stays_with_the_last_record():
    text = json.dumps([[row, row] for row in orders(400)])

    _, seen = shown("Show me ORD-0-399.", text, tool="list_orders")

    assert text[-60:] in seen


def test_search_of_json_that_a_terminal_wrapped_gives_the_line_and_whole_records():
    text = json.dumps([row | {"note": "x" * 60} for row in orders(600)], separators=(",", ":"))
    lines = [line.replace("xx", "x\nx", 1) for line in text.split("},")]
    wrapped = "},".join(lines)
    rig, _ = shown("Go on.", wrapped, tool="list_orders")

    answer = rig.exchange.recall({"grep": "ORD-0-477"}).text

    assert next(line for line in wrapped.split("\n") if "ORD-0-477" in line) in answer
    assert answer.count("ORD-") == answer.count('x"}') == 2


def test_rows_that_a_tool_gave_twice_are_not_counted_twice():
    rows = "\n".join(map(json.dumps, orders(400)))

    _, seen = shown("Go on.", f"{rows}\n[stdout]\n{rows}", tool="run_query")

    assert "801 lines" in seen and "800 records" not in seen


def test_an_excerpt_of_a_command_has_no_colour_codes():
    lines = [f"\x1b[32mbuilt\x1b[0m model {n} of the warehouse" for n in range(3_000)]

    _, seen = shown("Go on.", "\n".join(lines), tool="Bash", command="dbt run")

    assert "built model 2999 of the warehouse" in seen and "\x1b" not in seen


def test_fields_beside_a_web_page_are_not_read_as_markup():
    fields = {"rule": "refund if qty<limit and age>30", "next": "/list?a=1&copy=2&region=eu"}
    text = json.dumps(fields | {"html": web_page(paragraphs(300))})

    rig, seen = shown("Go on.", text)
    found = rig.exchange.recall({"query": "next region"}).text

    assert all(value in seen and value in found for value in fields.values()) and "<p" not in seen


def xml_orders(rows):
    return "".join(f"<order><id>{row['id']}</id><sum>1</sum></order>" for row in rows)


def html_rows(rows):
    return "".join(f"<tr><td>{row['id']}</td><td>{row['state']}</td></tr>" for row in rows)


@pytest.mark.parametrize(
    ("text", "header"),
    [
        (
            f"<all><open>{xml_orders(orders(600))}</open>"
            f"<lost>{xml_orders(orders(9, 7))}</lost></all>",
            "<lost>",
        ),
        (json.dumps({"open": orders(600), "refund": orders(9, 7)[3]}), None),
        (
            f"<html><table><tr><th>open</th></tr>{html_rows(orders(600))}</table><p>ORD-7-3</p>",
            None,
        ),
        (
            json.dumps(
                {
                    "columns": [f"column_{n}_of_many" for n in range(40)],
                    "rows": [[f"ORD-7-{n}", *range(39)] for n in range(200)],
                }
            ),
            "column_39",
        ),
        (
            json.dumps(
                {
                    "markdown": "\n\n".join(paragraphs(200))
                    + "\n\n| order | state |\n|---|---|\n| ORD-7-2 | a |\n| ORD-7-3 | b |\n"
                }
            ),
            "| order | state |",
        ),
    ],
    ids=["xml", "json", "html", "columns", "markdown in json"],
)
def test_recall_gives_a_record_under_its_own_header_or_none(text, header):
    rig, _ = shown("Go on.", text)

    answer = rig.exchange.recall({"grep": r"ORD-7-3\b"}).text

    assert "ORD-7-3" in answer and "open" not in answer and (header or "") in answer


@pytest.mark.parametrize(
    "text",
    [
        f"<list>{xml_orders(orders(900))}<NextToken>c_77{'x' * 200}</NextToken></list>",
        f"<list>{xml_orders(orders(450))}<Error>c_77</Error>{xml_orders(orders(450, 1))}</list>",
        LISTS["psql"](orders(2_000)).replace("c_77", "") + f"\nERROR: {'no such key, ' * 20}c_77",
    ],
    ids=["xml cursor", "xml error", "psql error"],
)
def test_long_cursor_or_error_stays_with_its_list(text):
    assert "c_77" in shown("Go on.", text, tool="list_orders")[1]


def test_cursor_outlasts_the_copy_that_shares_its_line():
    body = "\n".join(f"Ticket {n}: the printer on floor {n} needs a new tray." for n in range(40))
    others = [f"Ticket {n} was escalated to legal by the manager" for n in range(90, 105)]
    closing = json.dumps({"text": body[:1_100], "next_cursor": "c_77", "other": others})
    later = ["\n".join(paragraphs(20, page)) for page in range(1, 9)]

    _, seen = shown("What is the next_cursor?", f"{body}\n{closing}", *later)

    assert "c_77" in seen and body not in seen


def test_query_finds_a_sentence_in_prose_on_one_line():
    filler = [f"第{n}组开会讨论了本季度的计划。" for n in range(3_000)]
    answer = "在挪威热泵的保修期为十一年。"
    rig, _ = shown("挪威的热泵保修期是多久", "".join([*filler[:1_500], answer, *filler[1_500:]]))

    found = rig.exchange.recall({"query": "挪威的热泵保修期是多久"}).text

    assert answer in found and count_tokens(found) <= 4_000
