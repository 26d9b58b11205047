import json
import stat
import subprocess

import pytest

from tests.workspace.test_commands import hotset

THEIRS = {"matcher": "Edit", "hooks": [{"type": "command", "command": "prettier --write"}]}
SETTINGS = {"model": "opus", "hooks": {"PostToolUse": [THEIRS], "Stop": []}, "env": {"A": "é"}}


@pytest.fixture
def file(home, project):
    (home / ".claude").mkdir(parents=True)
    return home / ".claude" / "settings.json"


@pytest.mark.parametrize("settings", [SETTINGS, {"model": "opus"}, {}])
def test_undo_gives_back_the_same_file(file, settings):
    original = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    file.write_text(original)

    assert hotset("hooks", "install") == 0
    assert "hotset.hooks" in file.read_text()
    assert hotset("hooks", "uninstall") == 0
    assert file.read_text() == original


def test_installing_again_replaces_ours_and_keeps_theirs(file):
    file.write_text(json.dumps(SETTINGS).replace(", ", ",\r\n"), encoding="utf-8-sig")

    hotset("hooks", "install")
    hotset("hooks", "install", "--limit", 5_000)

    settings = json.loads(file.read_text())
    theirs, ours = settings["hooks"]["PostToolUse"]
    assert theirs == THEIRS
    assert ours["hooks"][0]["command"].endswith("hotset.hooks 5000")
    assert settings | {"hooks": SETTINGS["hooks"]} == SETTINGS


def test_undo_keeps_what_was_added_since_even_beside_ours(file):
    hotset("hooks", "install")
    settings = json.loads(file.read_text()) | {"model": "opus"}
    settings["hooks"]["SessionStart"][0]["hooks"] += THEIRS["hooks"]
    file.write_text(json.dumps(settings))

    hotset("hooks", "uninstall")

    assert json.loads(file.read_text()) == {
        "model": "opus",
        "hooks": {"SessionStart": [{"matcher": "compact", "hooks": THEIRS["hooks"]}]},
    }


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "// mine\n{}", "[]", '{"hooks": []}', '{"hooks": {"PostToolUse": {}}}']
)
def test_settings_that_cannot_be_understood_are_left_untouched(file, text):
    file.write_text(text)

    assert "It was left as it is" in hotset("hooks", "install")
    assert file.read_text() == text


def test_linked_settings_stay_linked_and_keep_their_mode(file, write):
    target = write("dotfiles/claude.json", "{}")
    target.chmod(0o640)
    file.symlink_to(target)

    hotset("hooks", "install")

    assert file.is_symlink()
    assert "hotset.hooks" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_installed_command_does_not_import_the_projects_own_modules(project, write, home):
    write("json.py", "raise SystemExit('the wrong json')")
    hotset("hooks", "install", "--project")
    settings = json.loads((project / ".claude/settings.local.json").read_text())
    command = settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"]

    ended = subprocess.run(command, shell=True, input=b"{}", capture_output=True)

    assert (ended.returncode, ended.stderr) == (0, b"")
    assert not home.exists()
