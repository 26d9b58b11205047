import json
import re

import pytest

from hotset.cli import main
from hotset.evaluation.grading import INSTRUCTION
from hotset.evaluation.requests import tokens_in
from hotset.evaluation.strategies import SUMMARISE
from tests.providers import Call, Provider, Reply

FACTS = {"alpha": 'alpha is "on hold"', "omega": 'omega is "shipped"'}
FACT = r'\w+ is "[a-z ]+"'
SUMMARY = "--strategy", "summary"


def write_log(path):
    """Nine replies. Alpha comes in the first result, and omega in the last call's arguments."""
    messages = [{"role": "user", "content": "Read the notes."}]
    for n in range(8):
        command = f"echo {FACTS['omega']}" if n == 7 else f"cat notes{n}"
        lines = [f"line {k} of the notes says nothing of note {n}" for k in range(40)]
        lines[20] = FACTS["alpha"] if n == 0 else lines[20]
        function = {"name": "notes.run", "arguments": json.dumps({"command": command})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "same", "function": function}]},
            {"role": "tool", "tool_call_id": "same", "content": "\n".join(lines)},
        ]
    messages.append({"role": "assistant", "content": "The future."})
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"messages": messages}))


def probe(name="alpha", **changed):
    fields = {"conversation": "work", "step": 9, "kind": "need", "question": f"What of {name}?"}
    return json.dumps(fields | {"answer": FACTS[name], "evidence": [[FACTS[name]]]} | changed)


def model(prompt):
    """Grades, summarises and answers perfectly, and recalls once if it can and must."""
    last, text = prompt.texts("user")[-1], json.dumps(prompt.body["messages"]).replace("\\", "")
    if last.startswith(INSTRUCTION):
        graded = json.loads(last.removeprefix(INSTRUCTION))
        return Reply("Right." if graded["reference"] == graded["reply"] else "WRONG")
    if last == SUMMARISE.text:
        return Reply(". ".join(re.findall(FACT, text)))
    name = re.findall(r"What of (\w+)", text)[-1]
    if FACTS[name] in text:
        return Reply(FACTS[name])
    if "hotset_recall" in str(prompt.body.get("tools")) and f"{name} is" not in text:
        return Reply(calls=[Call("hotset_recall", {"grep": f"{name} is"})])
    return Reply("I do not know.")


@pytest.fixture
def provider():
    with Provider(model) as provider:
        yield provider


@pytest.fixture
def evaluate(provider, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "sk-dummy")
    write_log(tmp_path / "logs/work.json")

    def run(lines, *words, model="gpt-5"):
        path = tmp_path / "probes.jsonl"
        path.write_bytes("\n".join(lines).encode(errors="surrogateescape"))
        given = "--probes", str(path), "--logs", str(tmp_path / "logs"), "--budget", "2200"
        with pytest.raises(SystemExit) as exit:
            main(["eval", model, "--url", provider.url, "--key-env", "KEY", *given, *words])
        return exit.value.code, *capsys.readouterr()

    return run


def summaries(provider):
    return [prompt for prompt in provider.prompts if SUMMARISE.text in prompt.text]


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "gpt-5"])
def test_each_strategy_is_asked_the_probes_of_a_log(evaluate, provider, name):
    code, out, _ = evaluate([probe(), probe("omega", kind="done")], "--yes", "--json", model=name)

    assert not code and not provider.rejected
    rows = {(row["task"], row["arm"]): row for row in json.loads(out)["rows"]}
    passed = {arm: row["passed"] for (task, arm), row in rows.items() if task == "probes"}
    assert passed == {"full": 2, "window": 1, "mask": 1, "summary": 2, "hotset": 2, "alone": 2}
    assert [rows[kind, "mask"]["in_prompt"] for kind in ("need", "done")] == [0, 1]
    assert all(rows["probes", arm]["recalls"] == 0 for arm in ("summary", "mask"))
    assert rows["probes", "alone"]["tokens"] < rows["probes", "full"]["tokens"] / 4
    assert not any("The future." in prompt.text for prompt in provider.prompts)


def test_summaries_are_written_once_without_the_question_and_charged(evaluate, provider):
    _, out, err = evaluate([probe(), probe("omega")], "--yes", "--json", "--strategy", "summary")

    written = [prompt.text for prompt in summaries(provider)]
    assert len(set(written)) == len(written) > 1 and "What of" not in "".join(written)
    assert max(tokens_in(prompt.body) for prompt in provider.prompts) < 2300
    charged = sum(len(o["usages"] + o["side_usages"]) for o in json.loads(out)["outcomes"])
    assert charged == len(provider.prompts) <= int(re.search(r"(\d+) requests", err)[1])


def test_compaction_ends_under_a_budget_that_nothing_fits(evaluate, provider, capsys):
    words = "--task", "retry-scrubbed", "--tokens", "600", "--budget", "10", "--trials", "1"
    provider.script = Reply("A summary.")

    with pytest.raises(SystemExit) as exit:
        main(["eval", "m", "--url", provider.url, "--key-env", "KEY", "--yes", *words, *SUMMARY])

    assert not exit.value.code and len(summaries(provider)) == 10


def test_a_grade_that_is_no_verdict_is_reported(evaluate, provider):
    provider.script = Reply("Not right, perhaps.")

    _, out, _ = evaluate([probe()], "--yes", "--strategy", "full")

    assert "count as wrong: 2." in out and "cannot do `probes`" in out


def test_no_log_is_sent_without_consent(evaluate, provider):
    code, _, err = evaluate(["\ufeff" + probe() + "\r", ""], *SUMMARY)

    assert "--yes" in code and "any secrets" in err and not provider.requests


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{not json", "malformed"),
        ("\udcff", "not UTF-8"),
        ('{"conversation": "work"}', "missing required field"),
        (probe(step=0), "$.step"),
        (probe(kind="trivia"), "$.kind"),
        (probe(evidence=["flat"]), "$.evidence[0]"),
        (probe(evidence=[[" "]]), "$.evidence[0][0]"),
        (probe(step=10), "has 9 steps"),
        (probe(step=1), "evidence is not in the conversation before step 1"),
        (probe(conversation="play"), "no file under --logs is named 'play'"),
        (probe(conversation="work.1"), "has 1 part"),
        (probe(conversation="twin"), "Put its folder before"),
        (probe(conversation="notes.txt"), "notes.txt is"),
    ],
)
def test_a_bad_probe_is_refused_by_its_line(evaluate, provider, tmp_path, line, message):
    write_log(tmp_path / "logs/a/twin.json")
    write_log(tmp_path / "logs/b/twin.json")
    (tmp_path / "logs/notes.txt").write_text("no log")

    code, _, _ = evaluate([probe(conversation="a/twin.0"), "", line], "--yes")

    assert "probes.jsonl, line 3: " in code and message in code and not provider.requests
