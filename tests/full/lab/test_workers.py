import pytest
from distributed import LocalCluster

from tests.lab.logs import run, run_json, simple
from tests.lab.test_analyze import cycling, stored


def test_one_core_several_and_a_cluster_give_the_same_report(logs, home, capsys):
    log = simple("resumed")
    log.save(home / "a.jsonl")
    log.user("More.").read("d").save(home / "b.jsonl")
    cycling(8).save(home / "c.jsonl")
    stored(home / "hotset.db")
    (home / "foreign.txt").write_text("not a log")
    words = ["analyze", ".", logs / "opencode", logs / "gemini-cli", "--budget", 30_000]

    alone = run_json(capsys, *words, "--jobs", 1)
    pooled = run_json(capsys, *words, "--jobs", 2)
    with LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        spread = run_json(capsys, *words, "--cluster", cluster.scheduler_address)

    assert alone["read"]["conversations"] == 8
    assert alone == pooled == spread


def test_a_cluster_without_workers_is_an_error_and_not_a_wait(home):
    simple().save(home / "a.jsonl")

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(SystemExit, match="has no workers"),
    ):
        run(["analyze", ".", "--cluster", cluster.scheduler_address])
