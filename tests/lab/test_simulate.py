import pytest

from hotset.lab.generator import agent_accesses
from tests.lab.logs import run, run_json


@pytest.fixture
def trace(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "trace").write_bytes(text.encode(encoding))
        return str(tmp_path / "trace")

    return save


def test_three_lru_slots_leave_d_a_c_and_evict_b(trace, capsys):
    path = trace("set a\nset b\nset c\nget a\nset d\n")

    run(["simulate", path, "--size", "3", "--policy", "lru", "--state"])

    assert "leaves [d, a, c] and evicts [b]" in capsys.readouterr().out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_markers_blanks_and_line_ends_are_not_keys(trace, capsys, encoding):
    path = trace("1\r\n2\r\n*\r\n\r\n# note\r\n3\r\n 1 \r\n2", encoding)

    assert run_json(capsys, "simulate", path, "--size", 2, "--policy", "lru", "opt") == [
        {"policy": "lru", "size": 2, "hits": 0, "misses": 5},
        {"policy": "opt", "size": 2, "hits": 1, "misses": 4},
    ]


def test_sizes_in_the_trace_give_bounds_on_the_optimum(trace, capsys):
    path = trace("a,3\nb,3\nc,1\na,3\nb,3\n")

    (row,) = run_json(capsys, "simulate", path, "--size", 6, "--policy", "opt")

    assert (row["fewest_misses"], row["misses"]) == (4, 4)


@pytest.mark.parametrize(
    "text",
    [
        '"a, ""x""","3"\r\n"b","3"\r\n"",""\r\n"a, ""x""","3",""\r\n',
        "a,3.0\nb,3.00E+00\na,3\n",
        '"key","size"\n"a",3\n"b",3\n"a",3\n',
        '"get";"a";"3.0"\n"set";"b";"3"\n"get";"a";"3"\n',
    ],
)
def test_a_spreadsheets_quotes_and_decimals_change_nothing(trace, capsys, text):
    rows = run_json(capsys, "simulate", trace(text), "--size", 5, "6.0", "--policy", "lru")

    assert [(row["size"], row["hits"], row["misses"]) for row in rows] == [(5, 0, 3), (6, 1, 2)]


def test_pinned_anchors_outlast_a_scan(trace, capsys):
    path = trace("task\na\nb\nc\ntask\n")
    flags = ["--size", 2, "--policy", "fifo,fifo+pin", "--pin", "ta*", "--floor"]

    rows = run_json(capsys, "simulate", path, *flags)

    assert [(row["hits"], row["floor_size"]) for row in rows] == [(0, 4), (1, 2)]


def test_the_generator_is_seeded_and_its_outputs_are_seen_once(capsys):
    run(["simulate", "--generate", "300", "--seed", "7"])
    keys = capsys.readouterr().out.split()

    assert keys == agent_accesses(300, 7) != agent_accesses(300, 8)
    outputs = [key for key in keys if key.startswith("output")]
    assert len(set(outputs)) == len(outputs) > 30


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "--size 2", "has no keys"),
        ("a\nb c d\n", "--size 2", "line 2: expected a key"),
        ("a 1\na 2\n", "--size 2", "line 2: this key had the size 1"),
        ("a 1\nb\n", "--size 2", "line 2: give a size for every key"),
        ("a 2.5\n", "--size 2", "line 1: the size 2.5 is not a whole number"),
        ("a;1.000\n", "--size 2", "could be a fraction or thousands"),
        ('"a,1\n', "--size 2", "line 1: expected a key"),
        ("a,n/a\n", "--size 2", "line 1: the size n/a is not"),
        ("a 0\n", "--size 2", "line 1: a size must be"),
        ('{"type":"user"}', "--size 2", "hotset analyze"),
        ("a", "", "--size 100"),
        ("a", "--size 0", "above 0"),
        ("a", "--size 1:99999999999:1", "at most 10,000"),
        ("a", "--size 2 --policy mru", "no policy named 'mru'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(trace, text, flags, message):
    with pytest.raises(SystemExit, match=message):
        run(["simulate", trace(text), *flags.split()])
