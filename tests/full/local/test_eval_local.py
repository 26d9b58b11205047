import json

import pytest

from hotset.cli import main


def evaluate(*words):
    with pytest.raises(SystemExit) as exit:
        main(["eval", *words, "--local", "--trials", "1", "--task", "sleeper"])
    return exit.value.code


def test_a_random_model_runs_every_strategy_and_is_found_unable(tiny_folder, capsys):
    assert not evaluate(tiny_folder, "--tokens", "1200", "--max-output", "2", "--json")

    result = json.loads(capsys.readouterr().out)
    tokens = {row["arm"]: row["tokens"] for row in result["rows"]}
    assert result["beyond_the_model"] == ["sleeper"]
    assert tokens["full"] > max(tokens["window"], tokens["mask"], tokens["hotset"])


def test_a_prompt_past_the_window_needs_a_kv_budget(tiny_folder):
    long = tiny_folder, "--tokens", "9000", "--strategy", "full", "--max-output", "2"

    assert "window is 8,192" in evaluate(*long)
    assert not evaluate(*long, "--kv-budget", "100")
