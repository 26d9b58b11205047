import sys

import pytest

from hotset import skill
from hotset.cli import main


def hotset(*words):
    """What it exits with: 0, or its message."""
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    return ended.value.code


def test_missing_extra_names_its_install_command(project, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("mcp.", "hotset.mcp"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mcp", None)

    assert "pip install 'hotset[mcp]'" in hotset("mcp")


def test_server_refuses_bad_flags_before_it_starts(project, monkeypatch):
    assert "is not a folder" in hotset("mcp", "--root", project / "absent")
    assert "--budget must be" in hotset("mcp", "--budget", 5)
    assert "--port must be" in hotset("mcp", "--port", 70_000)
    assert "is not loopback" in hotset("mcp", "--host", "0.0.0.0", "--root", project / "absent")
    monkeypatch.chdir("/")
    assert "Name the project with --root" in hotset("mcp")


def test_skill_goes_to_the_home_the_project_or_a_named_folder(project, home):
    for flags, folder in [
        ([], home / ".claude/skills"),
        (["--project"], project / ".claude/skills"),
        (["--to", "agent"], project / "agent"),
    ]:
        assert hotset("skill", "install", *flags) == hotset("skill", "install", *flags) == 0
        assert (folder / "hotset/SKILL.md").read_text().startswith("---\nname: hotset\n")
        assert hotset("skill", "uninstall", *flags) == 0
        assert list(folder.iterdir()) == []


def test_edited_skill_is_kept_unless_forced(project, home):
    hotset("skill", "install")
    file = home / ".claude/skills/hotset/SKILL.md"
    file.write_text("mine")

    assert "--force" in hotset("skill", "install")
    assert "--force" in hotset("skill", "uninstall")
    assert file.read_text() == "mine"
    assert hotset("skill", "install", "--force") == 0
    assert file.read_text() == skill.text()


def test_skill_names_the_progress_file_that_the_hooks_restore():
    assert f"`{skill.PROGRESS_FILE}`" in skill.text()
