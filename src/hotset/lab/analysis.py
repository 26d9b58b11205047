"""Measures many logs side by side, and adds them up in one fixed order.

So the result is the same on one core, on all of them, on a cluster and from the cache.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from hotset.base.jsonio import Json
from hotset.errors import HotsetError
from hotset.lab.cache import Cache, digest_of_files
from hotset.lab.measures import Measures
from hotset.lab.measuring import Measured
from hotset.lab.study import Study
from hotset.lab.tasks import Outcome, Task, survey, work
from hotset.lab.words import count, printable
from hotset.ledger.watching import WATCHED
from hotset.logs.readers import Unreadable, logs_at, logs_in
from hotset.logs.repeats import Survey, find_repeats

T = TypeVar("T")
Progress = Callable[[str, int], object]
"""Told of a stage, and of the bytes of logs that have just passed it."""

READING, REPLAYING = "Reading", "Replaying"
IN_FLIGHT = 64
PROBLEMS_NAMED = 3


@dataclass
class Row:
    """One conversation, and where it is logged."""

    file: str
    format: str
    measured: Measured

    @property
    def weight(self) -> tuple[float, float]:
        """Its cost, or among those that have none, its tokens."""
        return self.measured.measures["cost"], self.measured.measures["step_tokens"]


@dataclass
class Results:
    study: Study
    total: Measures
    costliest: list[Row] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    refused: list[Json] = field(default_factory=list)
    damaged: list[Json] = field(default_factory=list)
    missing_sub_agents: int = 0
    also_in_store: int = 0
    from_cache: int = 0


class Analysis:
    """`each` is given every conversation as it is done; the `keep` costliest are also kept."""

    def __init__(
        self,
        files: Sequence[Path | str],
        study: Study,
        *,
        format: str = "",
        keep: int = 10,
        each: Callable[[Row], None] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.study, self.keep, self.each, self.cache = study, keep, each, cache
        self.results = Results(study, Measures.empty(study))
        self.tasks = [task for file in files for task in self._tasks(file, format)]
        self.size = sum(task.size for task in self.tasks)

    def _tasks(self, file: Path | str, format: str) -> list[Task]:
        if isinstance(file, str):
            shown, logs, size = logs_at(file)
            return [Task(log, shown, size // len(logs)) for log in logs]
        shown = printable(str(file))
        try:
            logs = logs_in(file.absolute(), format)
        except Unreadable as error:
            self.results.refused.append({"file": shown, "reason": printable(str(error))})
            return []
        return [Task(log, shown, file.stat().st_size // len(logs)) for log in logs]

    def run(
        self, executor: Executor | None = None, advance: Progress = lambda stage, size: None
    ) -> Results:
        surveyed = []
        for task, found in self._surveys(executor):
            surveyed.append((task, found))
            advance(READING, task.size)
        for task, outcome in self._outcomes(self._related(surveyed), executor):
            self._take(task, outcome)
            advance(REPLAYING, task.size)
        if self.cache:
            self.cache.drop_unused()
        self._require_a_conversation()
        return self.results

    def _cache_for(self, task: Task) -> Cache | None:
        """hotset's own store is left out, so that purging a conversation leaves no trace of it."""
        return self.cache if task.digest and task.log.format != "hotset" else None

    def _surveys(self, executor: Executor | None) -> Iterator[tuple[Task, Survey]]:
        def saved(task: Task) -> tuple[Survey, str] | None:
            if self.cache and isinstance(task.log.path, Path) and task.log.member is None:
                with suppress(OSError):
                    task.digest = digest_of_files([task.log.path])
                    if found := self.cache.get(_name(task), task.digest, Survey):
                        return found, task.digest
            return None

        for task, (found, digest), is_new in _in_order(survey, self.tasks, saved, executor):
            if is_new and digest and (cache := self._cache_for(task)):
                cache.put(_name(task), digest, found)
            task.digest = digest
            yield task, found

    def _related(self, surveyed: list[tuple[Task, Survey]]) -> list[Task]:
        """The tasks in the order in which they count, each told what the others have."""
        logged, stored = set[str](), set[str]()
        for task, found in surveyed:
            (stored if task.log.format == "hotset" else logged).update(found.sessions)
        # The client's own log is preferred, as the store has only what went through the proxy.
        twice = {name for name in stored if name.removeprefix(WATCHED) in logged}
        surveyed = [
            (task, found)
            for task, found in surveyed
            if task.log.format != "hotset" or twice.isdisjoint(found.sessions)
        ]
        surveyed.sort(key=lambda pair: pair[1].ended)
        surveys = [found for _, found in surveyed]
        for (task, found), repeats in zip(surveyed, find_repeats(surveys), strict=True):
            task.repeats = repeats
            task.managed = tuple(sorted(twice.intersection(found.sessions)))
        # A resumed conversation has a new session, and still names the old one's sub-agents.
        started = {name.rpartition("/")[2] for found in surveys for name in found.sub_agents}
        present = {name.rpartition("/")[2] for name in logged | stored}
        self.results.missing_sub_agents = len(started - present)
        self.results.also_in_store = len(twice)
        return [task for task, _ in surveyed]

    def _outcomes(
        self, tasks: list[Task], executor: Executor | None
    ) -> Iterator[tuple[Task, Outcome]]:
        study = repr(self.study)

        def entry(task: Task) -> tuple[object, object]:
            return (_name(task), study), (task.digest, task.repeats, task.managed)

        def saved(task: Task) -> Outcome | None:
            cache = self._cache_for(task)
            return cache.get(*entry(task), Outcome) if cache else None

        job = partial(work, study=self.study)
        for task, outcome, is_new in _in_order(job, tasks, saved, executor):
            self.results.from_cache += not is_new
            if is_new and outcome.format and (cache := self._cache_for(task)):
                cache.put(*entry(task), outcome)
            yield task, outcome

    def _take(self, task: Task, outcome: Outcome) -> None:
        results = self.results
        if outcome.refusal:
            file = f"{task.shown} {printable(task.log.member or '')}".strip()
            results.refused.append({"file": file, "reason": outcome.refusal})
        else:
            results.formats[outcome.format] += 1
        if outcome.skipped and (outcome.unknown or not outcome.refusal):
            damage = {"records": outcome.skipped, "first": outcome.problem}
            results.damaged.append({"file": task.shown, **damage, "unknown": outcome.unknown})
        rows = [Row(task.shown, outcome.format, measured) for measured in outcome.conversations]
        for row in rows:
            results.total.add(row.measured.measures)
            if self.each:
                self.each(row)
        rows = results.costliest + rows
        results.costliest = heapq.nlargest(self.keep, rows, key=lambda row: row.weight)

    def _require_a_conversation(self) -> None:
        refused = self.results.refused
        if not self.results.total["conversations"]:
            named = [f"{each['file']} {each['reason']}" for each in refused[:PROBLEMS_NAMED]]
            if others := len(refused) - len(named):
                named.append(f"{count(others, 'more file')} left out too")
            raise HotsetError(
                f"{'; '.join(named)}. Give a file or a folder of logs: "
                "`hotset analyze --help` lists the formats."
            )


def _name(task: Task) -> tuple[str, str | None, str]:
    return str(task.log.path), task.log.member, task.log.format


def _in_order(
    job: Callable[[Task], T],
    tasks: Iterable[Task],
    saved: Callable[[Task], T | None],
    executor: Executor | None,
) -> Iterator[tuple[Task, T, bool]]:
    """Each task's result, and whether it had to be worked out. Few are in memory at once."""
    pending: deque[tuple[Task, Future[T], bool]] = deque()

    def oldest() -> tuple[Task, T, bool]:
        task, future, is_new = pending.popleft()
        return task, future.result(), is_new

    for task in tasks:
        found = saved(task)
        if found is None and executor:
            future = executor.submit(job, task)
        else:
            future = Future()
            future.set_result(job(task) if found is None else found)
        pending.append((task, future, found is None))
        while pending and (len(pending) > IN_FLIGHT or pending[0][1].done()):
            yield oldest()
    while pending:
        yield oldest()
