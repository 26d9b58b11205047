"""After a compaction: the pins, the progress file, and a manifest of what was at hand before."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hotset.core.conversation.tools import describe
from hotset.core.policy import Source
from hotset.core.prompt.stubs import quotation
from hotset.hooks.event import parsed
from hotset.hooks.paging import HEADING
from hotset.logs.events import Event as Entry
from hotset.logs.events import EventKind
from hotset.logs.readers import Log, Unreadable
from hotset.skill import PROGRESS_FILE
from hotset.workspace import Session, Workspace
from hotset.workspace.loading import Selection
from hotset.workspace.room import Room
from hotset.workspace.roots import UNSPEAKABLE
from hotset.workspace.session import LONGEST_NAME

# Claude Code shows only the opening of a hook's context that is over 10,000 UTF-16 units long.
ROOM = 9_500
ABOUT = "Restored by hotset after the compaction. Read a file again before you quote or edit it"


def restored(fields: dict[str, Any]) -> str:
    event = parsed(fields)
    workspace = Workspace([event.project], event.settings().pin_paths)
    entries = _transcript(Path(event.transcript_path))
    room = Room(ROOM, _length)

    manifest = room.part(0.3)
    Session(workspace, _task(entries)).write_manifest(manifest, brief=True)
    room.add(str(manifest))
    for title, lines in [
        ("Files read or written before the summary, newest first:", _files(entries, workspace)),
        ("Long results that are saved whole:", _paged(entries)),
    ]:
        listing = room.part(0.2)
        listing.add_list([title, *lines] if lines else [])
        room.add(str(listing))

    progress = workspace.roots.folders[0] / PROGRESS_FILE
    workspace.write_pinned_files(room, first=[Selection(str(progress))] * progress.exists())
    return quotation(ABOUT, str(room)) if str(room) else ""


def _length(text: str) -> int:
    """As Claude Code counts it, once quoted."""
    return len(text.encode("utf-16-le", "replace")) // 2 + text.count("</hotset-")


def _transcript(path: Path) -> list[Entry]:
    """The main agent's. Pins are worth restoring even if it cannot be read."""
    try:
        return next(Log(path, "claude-code").conversations()).events
    except Unreadable:
        return []


def _task(entries: Sequence[Entry]) -> str | None:
    """This conversation's own, as another in the same project may have switched since."""
    for entry in reversed(entries):
        for call in reversed(entry.calls):
            if call.name.endswith("__switchTask") and isinstance(call.fields().get("task"), str):
                return str(call.fields()["task"])[:LONGEST_NAME]
    return None


def _files(entries: Sequence[Entry], workspace: Workspace) -> list[str]:
    """A file's text was current up to some time before the reply that followed its call."""
    seen_by: dict[str, float | None] = {}
    following: float | None = None
    for entry in reversed(entries):
        if entry.kind is EventKind.REPLY and not entry.copied:
            for call in reversed(entry.calls):
                action = describe(call.name, call.arguments)
                if action.source in (Source.READ, Source.EDIT):
                    for path in filter(lambda path: Path(path).is_absolute(), action.paths):
                        seen_by.setdefault(path, following)
            following = entry.at
    return [
        workspace.roots.show(path) + _since(Path(path), time)
        for path, time in seen_by.items()
        if not UNSPEAKABLE.search(path) and "tool-results" not in path
    ]


def _since(path: Path, time: float | None) -> str:
    try:
        changed = path.stat().st_mtime
    except OSError:
        return " (gone)"
    return " (changed since)" if time is not None and changed > time else ""


def _paged(entries: Sequence[Entry]) -> list[str]:
    texts = (entry.text for entry in reversed(entries) if entry.kind is EventKind.RESULT)
    headings = (text.partition("\n")[0] for text in texts if text.startswith(HEADING))
    return list(dict.fromkeys(line.removeprefix(HEADING).removesuffix("]") for line in headings))
