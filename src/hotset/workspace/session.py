"""One client's view of a workspace: the task that it is on, and the text that it was given."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from hotset.errors import HotsetError
from hotset.workspace.copies import Copy, Status, Verdict, check, locate
from hotset.workspace.loading import MOST_ASKED, Load, Selection, load, select
from hotset.workspace.room import Room
from hotset.workspace.roots import UNSETTLED
from hotset.workspace.state import FIRST_TASK
from hotset.workspace.workspace import Workspace, checked_note

SMALLEST_BUDGET, LARGEST_BUDGET = 200, 100_000
LONGEST_NAME = 100
TASKS_NAMED = 10


class Session:
    """Not for several threads at once."""

    def __init__(self, workspace: Workspace, task: str | None = None) -> None:
        """With no `task`, it goes on with the one that was entered last."""
        self.workspace = workspace
        self._task = task and (self._known(task) or task)
        # Another client may load a newer copy into the same task, which leaves this one's as stale
        # as it was. So what this session loaded is checked in place of what is stored.
        self._given: defaultdict[str, list[Copy]] = defaultdict(list)
        self._checked = lru_cache(1_024)(lambda copy, _stamp: check(copy, workspace.roots))

    @property
    def task(self) -> str:
        if self._task is None:
            self._task = next((task.name for task in self.workspace.state.tasks()), FIRST_TASK)
        return self._task

    def load(self, paths: Sequence[str], budget: int) -> str:
        workspace, room = self.workspace, Room(budget)
        selections, problems = select(_bounded(paths), workspace.roots, workspace.tree)
        if len(selections) > MOST_ASKED:
            raise HotsetError(f"That is {len(selections):,} files. Load at most {MOST_ASKED}.")
        loads = load(selections, problems, workspace.roots, room)
        if not loads:
            raise HotsetError(str(room))

        def is_replaced(copy: Copy) -> bool:
            return any(_replaces(each, copy) for each in loads)

        replaced = list(filter(is_replaced, self._copies()))
        stale = {c.path for c in replaced if c.outdates or self._check(c).status != Status.CURRENT}
        added = [each.copy(outdates=each.selection.path in stale) for each in loads]
        workspace.state.revise(
            self.task, list(filter(is_replaced, workspace.state.copies(self.task))), added
        )
        kept = [copy for copy in self._given[self.task] if not is_replaced(copy)]
        self._given[self.task] = kept + added
        return str(room)

    def drop(self, paths: Sequence[str]) -> str:
        def is_named(copy: Copy) -> bool:
            return self.workspace.names(paths, str(_selection(copy)))

        _bounded(paths)
        dropped = list(filter(is_named, self._copies()))
        if not dropped:
            raise HotsetError(f'None of that is in the working set of task "{self.task}".')
        state = self.workspace.state
        state.revise(self.task, list(filter(is_named, state.copies(self.task))))
        self._given[self.task] = [copy for copy in self._given[self.task] if not is_named(copy)]
        return f'Dropped {len(dropped)} from task "{self.task}". No file was touched.'

    def switch(self, task: str, note: str, budget: int) -> str:
        if not 0 < len(task.strip()) <= LONGEST_NAME:
            raise HotsetError(f"Name the task in 1 to {LONGEST_NAME} characters.")
        state, room, left = self.workspace.state, Room(budget), self.task
        known = self._known(task)
        name = known or checked_note(task)
        state.switch(left, checked_note(note), name)
        self._task = name
        room.add(f'{"Resumed" if known else "Started"} task "{name}".')
        parked = [each for each in state.tasks() if each.name != name]
        if parked:
            listed = ", ".join(f'"{t.name}" ({t.files} files)' for t in parked[:TASKS_NAMED])
            more = f" and {len(parked) - TASKS_NAMED} more" * (len(parked) > TASKS_NAMED)
            others = room.part(0.25)
            others.add_list([f"Parked: {listed}{more}."])
            room.add(str(others))
        self.write_manifest(room)
        return str(room)

    def relevant(self, query: str, budget: int, remembered: str = "") -> str:
        room = Room(budget)
        manifest = room.part(0.5 if query.strip() else 1)
        self.write_manifest(manifest)
        room.add(str(manifest))
        room.add(remembered)
        if query.strip():
            self.workspace.search.write(query, room)
        return str(room)

    def write_manifest(self, room: Room, *, brief: bool = False) -> None:
        """What needs attention comes first, and the diffs last, as those can be left out."""
        workspace = self.workspace
        notes = [
            f"note: {t.note}" for t in workspace.state.tasks() if t.name == self.task and t.note
        ]
        opening = room.part(0.4)
        opening.add_list(notes + workspace.pin_lines())
        room.add(str(opening))
        checked = [(copy, self._check(copy)) for copy in reversed(self._copies())]
        if not checked:
            return
        checked.sort(key=lambda pair: list(Status).index(pair[1].status))
        lines = [self._line(copy, verdict, brief) for copy, verdict in checked]
        room.add_list([f'Loaded earlier in task "{self.task}":', *lines])
        changes = [(copy, verdict.diff) for copy, verdict in checked if verdict.diff and not brief]
        changes.sort(key=lambda change: len(change[1]))
        for waiting, (copy, diff) in zip(range(len(changes), 0, -1), changes, strict=True):
            share = room.part(1 / waiting)
            share.add_list([f"[changes to {self._name(copy)}]", *diff.split("\n")])
            room.add(str(share))

    def _known(self, task: str) -> str | None:
        """Models do not keep to one spelling."""
        names = {each.name.casefold(): each.name for each in self.workspace.state.tasks()}
        return names.get(checked_note(task).casefold())

    def _copies(self) -> list[Copy]:
        given = self._given[self.task]
        mine = {_selection(copy) for copy in given}
        stored = self.workspace.state.copies(self.task)
        return [c for c in stored if mine.isdisjoint([_selection(c), Selection(c.path)])] + given

    def _check(self, copy: Copy) -> Verdict:
        roots = self.workspace.roots
        stamped = roots.stamp(copy.path)
        return check(copy, roots) if stamped == UNSETTLED else self._checked(copy, stamped)

    def _name(self, copy: Copy) -> str:
        return self.workspace.roots.show(str(_selection(copy)))

    def _line(self, copy: Copy, verdict: Verdict, brief: bool) -> str:
        foreign = not brief and copy not in self._given[self.task]
        # Sub-agents share their parent's session, so the asker may hold the earlier copy.
        outdates = copy.outdates and not brief and verdict.status is Status.CURRENT
        notes = [
            verdict.detail,
            "loaded in another session" * foreign,
            "as last loaded; an earlier load is stale" * outdates,
        ]
        details = "; ".join(filter(None, notes))
        return f"{verdict.status}: {self._name(copy)}" + f" ({details})" * bool(details)


def _selection(copy: Copy) -> Selection:
    return Selection(copy.path, None if copy.whole else copy.span)


def _replaces(new: Load, copy: Copy) -> bool:
    """Whether it asks for the copy's lines, where they were or where they are now."""
    if copy.path != new.selection.path:
        return False
    if new.selection.span is None:
        return True
    first, last = new.selection.span
    spans = [locate(copy, new.file), *([] if copy.whole else [copy.span])]
    return any(first <= start and end <= last for start, end in spans)


def _bounded(paths: Sequence[str]) -> Sequence[str]:
    if not 0 < len(paths) <= MOST_ASKED:
        raise HotsetError(f'Give 1 to {MOST_ASKED} paths, such as ["src/app.py", "a.py:10-40"].')
    return paths
