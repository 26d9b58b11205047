import pytest

from tests.lab.logs import run_json

NOT_LOGS = ("cache-trace", "locomo", "longmemeval")
TOTALS = {
    "claude-code/*fe5e1c67*": (170, 167, 818, 3647854, 137976, 51933),
    "claude-code/*2a075ef186b4*": (253, 285, 2464, 24512498, 176072, 41917),
    "codex/*0034f597b72d*": (180, 177, 432870, 10637312, 0, 71829),
    "codex/*d5c56be24cc0*": (295, 543, 674588, 37468800, 0, 102082),
    "pi/*large-session*": (439, 373, 1049, 43229469, 4296232, 83156),
    "opencode/*55d262fed8cf*": (70, 79, 57197, 3379968, 0, 20320),
    "gemini-cli/*e94f17cdc65d*": (37, 40, 249925, 1408642, 0, 12301),
    "mini-swe-agent/*13878*": (91, 91, 206136, 1922332, 0, 23882),
    "openhands-output/*examples*": (105, 103, 1913342, 0, 0, 13341),
}


@pytest.mark.parametrize("pattern", TOTALS)
def test_totals_are_the_known_ones(logs, capsys, pattern):
    report = run_json(capsys, "analyze", *logs.glob(pattern), "--bill", "none", "--policy", "lru")

    assert tuple(report["totals"].values()) == TOTALS[pattern]


def test_every_log_reads_as_its_format_and_no_policy_beats_the_optimum(logs, capsys):
    report = run_json(capsys, "analyze", logs, "--full", "--bill", "none")

    files = [file for file in logs.glob("*/*") if file.parent.name not in NOT_LOGS]
    found = {row["file"]: row["format"] for row in report["conversations"]}
    assert found == {str(file): file.parent.name for file in files}
    assert sum(each["records"] for each in report["read"]["skipped_records"]) == 4
    for row in report["conversations"]:
        fewest = row["policies"]["opt"]["curve"]["misses"]
        assert fewest[-1] >= row["policies"]["opt"]["compulsory"]
        for policy in row["policies"].values():
            assert all(a >= b for a, b in zip(policy["curve"]["misses"], fewest, strict=True))


@pytest.mark.parametrize(
    ("name", "size", "hits"),
    [
        ("gli", 1000, {"lru": 674, "opt": 3196}),
        ("gli", 1250, {"lru": 1278, "opt": 3446}),
        ("gli", 2000, {"lru": 3453, "opt": 3486}),
        ("loop", 1250, {"lru": 504489, "opt": 504489}),
        # As libCacheSim 0.3.5 counts them.
        ("multi2", 1000, {"fifo": 10202, "lfu": 13341, "arc": 13352, "s3-fifo": 14812}),
    ],
)
def test_hits_on_the_lirs_traces(logs, capsys, name, size, hits):
    (trace,) = logs.glob(f"cache-trace/*-{name}.trace")

    rows = run_json(capsys, "simulate", trace, "--size", size, "--policy", *hits)

    assert {row["policy"]: row["hits"] for row in rows} == hits
