"""Putting the hooks into Claude Code's settings, and taking them out. All else there is kept."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from hotset.errors import HotsetError

MODULE = "hotset.hooks"
MATCHERS = {"PostToolUse": "Bash|Grep|WebFetch|mcp__.*", "SessionStart": "compact"}
TIMEOUT_SECONDS = 30

Json = dict[str, Any]


def claude_folder(project: bool) -> Path:
    if project:
        return Path.cwd() / ".claude"
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def settings_file(project: bool) -> Path:
    """The command names this machine's Python, so a project's copy is the one not committed."""
    return claude_folder(project) / ("settings.local.json" if project else "settings.json")


def install(path: Path, limit: int) -> bool:
    """Whether the file had to change."""
    before = _read(path)
    settings = _without_ours(before)
    # Without -P, a project's own json.py or hotset/ would be imported in place of the real one.
    command = shlex.join([Path(sys.executable).as_posix(), "-P", "-m", MODULE, str(limit)])
    handler = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}
    hooks = dict(settings.get("hooks", {}))
    for event, matcher in MATCHERS.items():
        hooks[event] = [*hooks.get(event, []), {"matcher": matcher, "hooks": [handler]}]
    return _write(path, before, before | {"hooks": hooks})


def uninstall(path: Path) -> bool:
    before = _read(path)
    return _write(path, before, _without_ours(before))


def _is_ours(handler: Any) -> bool:
    return isinstance(handler, dict) and f" -m {MODULE} " in f"{handler.get('command')} "


def _without_ours(settings: Json) -> Json:
    """A group, an event or `hooks` itself goes too if ours was all that it held."""
    hooks = dict(settings.get("hooks", {}))
    for event in MATCHERS.keys() & hooks.keys():
        groups = []
        for group in hooks[event]:
            handlers = group.get("hooks", [])
            if not any(map(_is_ours, handlers)):
                groups.append(group)
            elif others := [handler for handler in handlers if not _is_ours(handler)]:
                groups.append(group | {"hooks": others})
        if hooks[event] and not groups:
            del hooks[event]
        else:
            hooks[event] = groups
    if settings.get("hooks") and not hooks:
        return {key: value for key, value in settings.items() if key != "hooks"}
    return settings | {"hooks": hooks} if hooks else settings


def _read(path: Path) -> Json:
    try:
        settings = json.loads(path.read_bytes().strip() or "{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise HotsetError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise HotsetError(f"{path} is not valid JSON ({error}). It was left as it is.") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(_are_groups(hooks.get(e, [])) for e in MATCHERS):
        raise HotsetError(
            f'{path} is not of the form {{"hooks": {{EVENT: [{{"hooks": [...]}}]}}}}. '
            "It was left as it is."
        )
    return dict(settings)


def _are_groups(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
    )


def _write(path: Path, before: Json, after: Json) -> bool:
    """All or nothing, and through a link, as settings are often kept in a dotfiles repository."""
    if after == before:
        return False
    target = path.resolve()
    text = json.dumps(after, indent=2, ensure_ascii=False) + "\n"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise HotsetError(f"cannot write {path}: {error.strerror}.") from None
    return True
