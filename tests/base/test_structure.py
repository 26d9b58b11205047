"""Where the records of a result are, in the forms that tools really give them."""

import csv
import io
import json
from datetime import UTC, datetime
from uuid import UUID

import pytest

from hotset.base.structure import structure_of
from hotset.base.structure.html_page import text_of

COUNT = 150
NAMES = ("id", "state", "note", "end")
ROWS = [(f"T-{n}", "held" if n == 90 else "sent", f"box {n * 7}", f"E-{n}") for n in range(COUNT)]
TICKETS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
ANSWER = json.dumps({"tickets": TICKETS, "next_cursor": "c_77"})
WIDTHS = (6, 6, 12, 6)


def parts(text, *kinds):
    stretches = structure_of(text).stretches()
    return [text[start:end] for start, end, kind in stretches if kind.name in kinds]


def noted(note, at=(20,)):
    return [(*row[:2], note, row[3]) if n in at else row for n, row in enumerate(ROWS)]


def as_csv(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows([NAMES, *rows])
    return file.getvalue()


def printed(rows, between, edge="", pad=str.ljust):
    return "".join(f"{edge}{between.join(map(pad, row, WIDTHS))}{edge}\n" for row in rows)


def psql(rows):
    return printed([NAMES], " | ") + "-------+--------+---\n" + printed(rows, " | ") + "(150 rows)"


def markdown(rows):
    return printed([NAMES, ("---",) * 4, *rows], " | ", "|")


def boxed(header, rule, between):
    return f"┌───┬───┐\n{printed(header, between, '│')}{rule}\n{printed(ROWS, between, '│')}└───┘"


def expanded(rule, field):
    return "".join(
        rule.format(n) + "".join(field.format(*pair) for pair in ticket.items())
        for n, ticket in enumerate(TICKETS, 1)
    )


def html_table(cell="<td>\n<p>{}</p>\n</td>"):
    head = "".join(f"<th>{name}</th>" for name in NAMES)
    body = "".join(f"<tr>{''.join(map(cell.format, row))}</tr>\n" for row in ROWS)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


LOG = [json.dumps(ticket) + "\n" for ticket in TICKETS]
ITEM = "<item><id>{}</id><state>{}</state><note><![CDATA[{} <br>]]></note><end>{}</end></item>"
ODD_VALUES = (datetime(2024, 1, 2, tzinfo=UTC), UUID(int=1), float("nan"), b"x", 1e-9, int)
FORMS = {
    "after words": f"Here they are: {ANSWER} Ask for more.",
    "after headers": "HTTP/2 200\r\n" + "x-trace: 0123456789\r\n" * 90 + f"\r\n{ANSWER}",
    "after other json": f'Request:\n{{"limit": 150}}\nResponse:\n{ANSWER}',
    "text block": json.dumps(
        {"content": [{"type": "text", "text": json.dumps(TICKETS, indent=2)}]}
    ),
    "json string": json.dumps(json.dumps([t | {"said": 'a "b" \\'} for t in TICKETS])),
    "csv in json": json.dumps({"result": as_csv(ROWS)}),
    "graphql": json.dumps({"data": {"shop": {"edges": [{"node": t} for t in TICKETS]}}}),
    "log with a traceback": "".join([*LOG[:9], "Traceback:\n  File 'a.py'\n", *LOG[9:]]),
    "log cut short": "".join(LOG) + '{"id": "T',
    "tuples": "\n".join(map(str, ROWS)),
    "python objects": str([(*row, *ODD_VALUES) for row in ROWS]),
    "named rows": f"[{', '.join('Row(a={!r}, b={!r}, c={!r}, d={!r})'.format(*r) for r in ROWS)}]",
    "cr only": as_csv(ROWS, lineterminator="\r"),
    "bom and quotes": "\ufeff" + as_csv(noted("a\n\nb;"), delimiter=";", quoting=csv.QUOTE_ALL),
    "line of spaces": as_csv(ROWS).replace("E-0\r\n", "E-0\r\n   \r\n"),
    "stray quotes": "".join("\t".join(row) + "\n" for row in [NAMES, *noted('"big', (20, 60))]),
    "no header": "\n".join(map("|".join, ROWS)),
    "bar in a cell": psql(noted("a | b")),
    "cell of two lines": psql(noted("first")).replace(
        "first        | E-20  \n", "first       +| E-20\n       |        | second       |\n"
    ),
    "join": psql(ROWS).replace("state ", "id    ", 1).replace("T-", "7:T-"),
    "survey": "n,Who's it: you?,b,c,d\n" + "".join(f"1,{','.join(row)}\n" for row in ROWS),
    "numbered names": as_csv(ROWS).replace("id,state,note,end", "q1,state,q3,q4"),
    "escaped bar": markdown(noted("a \\| b")),
    "in a report": "Some words.\n" * 20 + markdown(ROWS) + "\n" + "More words.\n" * 20,
    "empty cell": printed([NAMES, ["-" * width for width in WIDTHS], *noted("")], "  "),
    "data frame": printed([NAMES, *noted("a full cell!")], " ", pad=str.rjust),
    "duckdb": boxed([NAMES, ("int64",) * 4], "├───┼───┤", " │ "),
    "polars": boxed([NAMES, ("---",) * 4, ("i64",) * 4], "╞═══╪═══╡", " ┆ "),
    "psql expanded": expanded("-[ RECORD {} ]---\n", "{:6}| {}\n"),
    "mysql vertical": expanded("*" * 27 + " {}. row " + "*" * 27 + "\n", "{:>6}: {}\n"),
    "rss": f"<rss><channel>{''.join(ITEM.format(*row) for row in ROWS)}</channel></rss>",
    "html": html_table(),
    "html with icons": html_table("<td><svg><path/></svg>{}</td>"),
}


@pytest.mark.parametrize("form", FORMS)
def test_records_are_whole_and_counted_and_the_rare_one_stands_out(form):
    text = FORMS[form]
    structure = structure_of(text)
    records = [part for part in parts(text, "RECORD", "UNUSUAL") if "T-" in part or "E-" in part]

    assert structure.summary.startswith(f"{COUNT} records") and len(records) == COUNT
    assert all(f"T-{n}" in part and f"E-{n}" in part for n, part in enumerate(records))
    assert records[90] in parts(text, "UNUSUAL")
    assert "".join(structure.rows(text)) == text


@pytest.mark.parametrize(
    "beside",
    [
        {"links": {"next": "/tickets?after=c_77"}},
        {"LastEvaluatedKey": {"id": {"S": "c_77"}}},
        {"@odata.nextLink": "c_77" + "aB3" * 300},
        {"errors": [{"message": "c_77 is not yours. " * 9}] * 5},
    ],
    ids=["links", "key", "long", "errors"],
)
@pytest.mark.parametrize("spell", [str, json.dumps], ids=["plain", "quoted"])
def test_cursor_or_error_beside_a_list_is_marked_to_stay(beside, spell):
    text = spell(json.dumps({"tickets": TICKETS} | beside))

    assert "c_77" in "".join(parts(text, "FRAME", "UNUSUAL"))


def test_nested_lists_are_counted_together_and_each_says_whose_it_is():
    text = json.dumps([{"owner": owner, "tickets": TICKETS} for owner in ("Ann", "Bo", "Cy")])

    assert structure_of(text).summary.startswith(f"{3 * COUNT} records in 3 lists of id")
    assert '{"owner": "Bo", "tickets": [' in parts(text, "HEADER")


@pytest.mark.parametrize(
    "spell", [str, lambda rows: "\n".join(map(str, rows))], ids=["whole lists", "row by row"]
)
def test_rows_of_several_queries_are_not_counted_as_one_list(spell):
    rows = [(n, f"customer {n}", "VARCHAR", None) for n in range(20)]
    text = "\n".join(f"=== {name} ===\n{spell(rows)}" for name in ("a", "b", "c", "d"))

    assert structure_of(text + '\n{"exit": 0}').summary == "80 records in 4 lists"


def test_numbers_of_a_vector_are_not_counted_as_records():
    text = json.dumps([ticket | {"vector": [0.123456] * 900} for ticket in TICKETS[:6]])

    assert structure_of(text).summary.startswith("6 records of id")


def test_short_list_is_found_deep_in_its_wrappers():
    text = json.dumps({"data": {"shop": {"open": {"nodes": TICKETS[:20]}}}})

    assert structure_of(text).summary.startswith("20 records")


def test_parts_of_one_record_are_not_counted_as_a_list():
    ticket = {name: {f"{name}_{n}": "text" * 9 for n in range(5)} for name in ("by", "to", "of")}

    assert structure_of(json.dumps(ticket)) is None


def test_printed_lists_keep_their_titles():
    text = "".join(f"=== {name} ===\n" + FORMS["tuples"] + "\n\n" for name in ("old", "new"))

    assert parts(text, "TITLE") == ["=== old ===\n", "=== new ===\n"]


def test_common_talk_of_errors_does_not_crowd_out_a_rare_value():
    text = as_csv(
        [(*row[:2], f"{row[2]} error" if n < 40 else row[2], row[3]) for n, row in enumerate(ROWS)]
    )

    assert any("held" in record for record in parts(text, "UNUSUAL"))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TICKETS, indent=2).replace('"T-1",', '"T-1"'),
        ANSWER[:-500] + "... [truncated]",
        FORMS["rss"].replace("</item>", "", 1),
        as_csv(ROWS).replace("T-120,", "T-120,,"),
    ],
    ids=["early fault", "truncated", "unpaired tag", "ragged near the end"],
)
def test_part_of_a_broken_list_does_not_pass_for_all(text):
    assert structure_of(text) is None


MENU = "<ul>" + '<li><a href="/shop">Shop</a></li>' * 200 + "</ul>"
STORY = "<p>Returns are free for thirty days.</p>" * 40


@pytest.mark.parametrize(
    "menu", [f"<nav>{MENU}</nav>", f'<div role="navigation"><div>Shop</div>{MENU}</div>']
)
def test_menus_are_not_a_pages_text_unless_it_has_no_other(menu):
    page, index = f"<html>{menu}<svg/>{STORY}</html>", f"<html>{menu}</html>"
    said = "".join(parts(page, "RECORD"))

    assert "Shop" not in said and said.count("Returns") == 40
    assert "Shop" in "".join(parts(index, "RECORD"))


def test_table_in_a_page_has_its_header_and_a_line_for_each_row():
    text = html_table()

    assert list(map(text_of, parts(text, "HEADER"))) == ["| id | state | note | end"]
    assert list(map(text_of, parts(text, "UNUSUAL"))) == ["| T-90 | held | box 630 | E-90"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<pre>if a:\n    b()</pre>", "if a:\n    b()"),
        ("10<sup>6</sup> for <del>$9</del>$5", "10^6 for ~~$9~~$5"),
        ('<a href="mailto:a&#64;b.test">Ann</a>', "[mailto:a@b.test] Ann"),
    ],
)
def test_text_of_a_page_keeps_what_its_markup_meant(markup, text):
    assert text_of(markup) == text


def csv_of(first, last):
    return "\n".join(["name,city,score", first, *(f"Bob,Rome,{n}" for n in range(98)), last])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"id": [f"T-{n}" for n in range(100)], "state": ["open"] * 100}),
        json.dumps({"names": [f"column {n}" * 3 for n in range(40)], "rows": [[1] * 40] * 100}),
        csv_of("Ann,Oslo,", "Cy,Bern,1"),
        csv_of("Ann,Oslo,NULL", "Total Energies,Paris,5"),
        "| id | state |\n|---|---|\n" + "| 1 | open |\n| - | - |\n" * 50,
        "<all>" + "\n<ticket id='1'>\n<body>Help</body></ticket>" * 100 + "</all>",
    ],
    ids=["by column", "names and rows", "blank", "null and total", "dashes", "xml with a body"],
)
def test_count_is_that_of_the_rows(text):
    assert structure_of(text).summary.startswith("100 records")


def test_sample_of_html_among_prose_is_not_a_page():
    sample = "# Tutorial\n\n```\n<html>\n<body>hi</body>\n</html>\n```\n\n"

    assert structure_of(sample + "Use List<String> when n<max and m>0.\n\n" * 40) is None
