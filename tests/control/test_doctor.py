"""`hotset doctor`, with stand-ins for the clients that only tell a version."""

import json

import pytest

from hotset.base.paths import config_dir, data_dir
from hotset.cli import main


@pytest.fixture
def doctor(home, monkeypatch, capsys):
    (home / "bin").mkdir()
    for name, version in {"claude": "1.0.9", "codex": "99.0.0", "opencode": "1.19.5"}.items():
        (home / "bin" / name).write_text(f"#!/bin/sh\necho {name} {version}")
        (home / "bin" / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)

    def doctor():
        with pytest.raises(SystemExit) as stopped:
            main(["doctor", "--json"])
        findings = json.loads(capsys.readouterr().out)
        assert all(finding["fix"] for finding in findings if finding["level"] != "ok")
        assert bool(stopped.value.code) == any(f["level"] == "problem" for f in findings)
        return "\n".join("{topic} {level} {text}".format(**finding) for finding in findings)

    return doctor


def test_new_machine_has_no_problem_and_is_left_as_it_was(doctor):
    found = doctor()
    assert "problem" not in found and not data_dir().exists()
    assert "claude warning Version 1.0.9" in found and "codex note Version 99" in found
    assert "turns off Remote Control" in found


@pytest.mark.parametrize(
    ("file", "text", "told"),
    [
        (lambda: config_dir() / "hotset.toml", "budjet = 5", "settings problem"),
        (lambda: config_dir() / "hotset.toml", 'policy = "best"', "settings problem"),
        (lambda: config_dir() / "hotset.toml", "budget = 500", "settings warning"),
        (lambda: data_dir() / "hotset.db", "no database " * 20, "store problem"),
        (lambda: data_dir() / "service/port", "1", "service problem"),
        (".claude/settings.json", "{", "claude problem"),
        (".codex/config.toml", 'openai_base_url = "http://localhost:8787/v1"', "is not running"),
        (
            ".codex/config.toml",
            'openai_base_url = "https://a:secret@b.example/?secret"',
            "b.example",
        ),
        (
            ".config/opencode/opencode.jsonc",
            '\ufeff{ // mine\r\n"provider": {"a": {"options": {"baseURL": "https://c.example//v1",}}}}',
            "is https://c.example.",
        ),
    ],
)
def test_finding_names_its_cause_and_no_key(doctor, home, file, text, told):
    path = file() if callable(file) else home / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    assert told in (found := doctor()) and "secret" not in found
