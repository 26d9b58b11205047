"""Where logs are: under the paths given, or where each agent keeps its own."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotset.base.paths import analysis_cache_dir, data_dir
from hotset.errors import HotsetError

_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal")


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def usual_places(store: str | None = None) -> list[tuple[Path, str]]:
    """Each folder, with the pattern of the logs in it."""
    codex = _folder("CODEX_HOME", ".codex")
    own = Path(store.removeprefix("sqlite://")).expanduser() if store else data_dir() / "hotset.db"
    return [
        (_folder("CLAUDE_CONFIG_DIR", ".claude") / "projects", "**/*.jsonl"),
        (codex / "sessions", "**/rollout-*.jsonl*"),
        (codex / "archived_sessions", "**/rollout-*.jsonl*"),
        (_folder("XDG_DATA_HOME", ".local/share") / "opencode", "opencode*.db"),
        (_folder("GEMINI_CLI_HOME", "") / ".gemini" / "tmp", "*/chats/**/*.json*"),
        (_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions", "**/*.jsonl"),
        *([] if "://" in (store or "").removeprefix("sqlite://") else [(own.parent, own.name)]),
    ]


def discover(store: str | None = None) -> list[Path]:
    places = usual_places(store)
    found = [path for folder, pattern in places for path in sorted(folder.glob(pattern))]
    if not found:
        searched = ", ".join(str(folder) for folder, _ in places)
        raise HotsetError(f"found no agent logs in {searched}. Give a file or a folder.")
    return files_under(found)


def files_under(paths: Sequence[Path]) -> list[Path]:
    """Each file once, however many of the paths lead to it."""
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _files(path.expanduser()):
            files.setdefault(file.resolve(), file)
    if not files:
        raise HotsetError(f"there are no files in {', '.join(map(str, paths))}.")
    return list(files.values())


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        cache = analysis_cache_dir()
        for file in sorted(path.rglob("*")):
            ours = ".git" not in file.parts and not file.name.endswith(_BESIDE_A_DATABASE)
            if ours and file.is_file() and file.absolute().parent != cache:
                yield file
    elif path.is_file():
        yield path
    elif path.exists():
        raise HotsetError(f"{path} is not a regular file. Save the log to one first.")
    else:
        raise HotsetError(f"there is no file or folder at {path}.")
