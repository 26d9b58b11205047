"""Measures many logs side by side, and adds them up in one fixed order.

So the result is the same on one core, on all of them and on a cluster.
"""

import heapq
import logging
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from xxhash import xxh3_64_intdigest

from hotset.core.jsonio import Json
from hotset.errors import HotsetError
from hotset.lab import uses
from hotset.lab.measures import Measured, Measures, measure
from hotset.lab.study import Study
from hotset.lab.summary import summary
from hotset.lab.words import printable
from hotset.logs.events import Conversation
from hotset.logs.readers import Log, Unreadable, logs_at, logs_in

Billing = Literal["sample", "all", "none"]

REPORT_VERSION = 1
SAMPLE_BYTES = 4_000_000
SAMPLE_SHARE = 0.03
IN_FLIGHT = 64
PROBLEMS_NAMED = 3


@dataclass
class Task:
    log: Log
    shown: str
    size: int
    bill: bool = False
    repeated: frozenset[int] = frozenset()
    """The events that an earlier file has counted."""


@dataclass
class Outcome:
    log: Log
    conversations: list[Measured] = field(default_factory=list)
    ids: set[int] = field(default_factory=set)
    refusal: str = ""


@contextmanager
def _engine_quiet() -> Iterator[None]:
    """The engine's warnings are for live conversations. Its errors still show."""
    logger = logging.getLogger("hotset")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _mark_repeats(conversation: Conversation, task: Task, ids: set[int]) -> None:
    for event in conversation.events:
        if event.id:
            ids.add(number := xxh3_64_intdigest(event.id.encode()) >> 1)
            event.copied |= number in task.repeated


def work(task: Task, study: Study) -> Outcome:
    """A file counts whole or not at all."""
    log = replace(task.log)
    outcome = Outcome(log)
    try:
        with _engine_quiet():
            for conversation in log.conversations():
                _mark_repeats(conversation, task, outcome.ids)
                if next(conversation.windows(), None):
                    outcome.conversations.append(measure(conversation, study, bill=task.bill))
    except Unreadable as error:
        return Outcome(log, refusal=str(error))
    except RecursionError:
        return Outcome(log, refusal="holds values that are nested too deeply")
    if task.repeated and not outcome.conversations:
        outcome.refusal = "only repeats an earlier file"
    elif log.skipped and not outcome.conversations:
        outcome.refusal = f"looks like {log.format}, but no reply can be read ({log.problem})"
    elif not outcome.conversations:
        outcome.refusal = "holds no reply of a model"
    return outcome


class Analysis:
    """`each` is given every conversation's row as it is made; the `keep` largest are also kept."""

    def __init__(
        self,
        files: Sequence[Path | str],
        study: Study,
        *,
        format: str = "",
        billing: Billing = "sample",
        keep: int = 10,
        each: Callable[[Json], None] | None = None,
    ) -> None:
        self.study, self.keep, self.each = study, keep, each
        self.total = Measures.empty(study)
        self.formats = Counter[str]()
        self.refused: list[Json] = []
        self.damaged: list[Json] = []
        self._largest: list[tuple[float, float, Task, Measured]] = []
        self.tasks = [task for file in files for task in self._tasks(file, format)]
        self.size = sum(task.size for task in self.tasks)
        for task in self._billed(billing):
            task.bill = True

    def _tasks(self, file: Path | str, format: str) -> list[Task]:
        if isinstance(file, str):
            shown, logs, size = logs_at(file)
            return [Task(log, shown, size // len(logs)) for log in logs]
        shown = printable(str(file))
        try:
            logs = logs_in(file.absolute(), format)
        except Unreadable as error:
            self.refused.append({"file": shown, "reason": printable(str(error))})
            return []
        return [Task(log, shown, file.stat().st_size // len(logs)) for log in logs]

    def _billed(self, billing: Billing) -> list[Task]:
        """The engine takes several times as long as all the rest, so it gets an even sample."""
        if billing != "sample":
            return self.tasks if billing == "all" else []
        stride = -(-self.size // max(SAMPLE_BYTES, int(self.size * SAMPLE_SHARE)))
        stride = max(min(stride, len(self.tasks)), 1)
        return sorted(self.tasks, key=lambda task: task.size)[stride // 2 :: stride]

    def run(
        self, executor: Executor | None = None, advance: Callable[[int], object] = lambda size: None
    ) -> Json:
        # An unnamed database spills to disk, so the ids seen so far take no more memory with time.
        with closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE ids (id INTEGER PRIMARY KEY)")
            for task, outcome in self._outcomes(executor):
                insert = "INSERT OR IGNORE INTO ids VALUES (?)"
                repeated = frozenset(
                    n for n in outcome.ids if not seen.execute(insert, [n]).rowcount
                )
                if repeated:
                    outcome = work(replace(task, repeated=repeated), self.study)
                self._take(task, outcome)
                advance(task.size)
        return self._report()

    def _outcomes(self, executor: Executor | None) -> Iterator[tuple[Task, Outcome]]:
        if executor is None:
            yield from ((task, work(task, self.study)) for task in self.tasks)
            return
        pending: deque[tuple[Task, Future[Outcome]]] = deque()
        for number, task in enumerate(self.tasks, 1):
            pending.append((task, executor.submit(work, task, self.study)))
            while len(pending) > (IN_FLIGHT if number < len(self.tasks) else 0):
                done, future = pending.popleft()
                yield done, future.result()

    def _take(self, task: Task, outcome: Outcome) -> None:
        log = outcome.log
        if outcome.refusal:
            file = f"{task.shown} {printable(log.member or '')}".strip()
            self.refused.append({"file": file, "reason": printable(outcome.refusal)})
            return
        self.formats[log.format] += 1
        if log.skipped:
            problem = printable(log.problem)
            self.damaged.append({"file": task.shown, "records": log.skipped, "first": problem})
        task.log = log
        for measured in outcome.conversations:
            measures = measured.measures
            self.total.add(measures)
            weight = measures["prompt"] * measures["steps"], -self.total["conversations"]
            heapq.heappush(self._largest, (*weight, task, measured))
            if len(self._largest) > self.keep:
                heapq.heappop(self._largest)
            if self.each:
                self.each(self._row(task, measured))

    def _row(self, task: Task, measured: Measured) -> Json:
        about = {"file": task.shown, "name": printable(measured.name), "format": task.log.format}
        return about | summary(measured.measures, self.study) | {"working_set": measured.series}

    def _report(self) -> Json:
        if not self.total["conversations"]:
            named = [f"{each['file']} {each['reason']}" for each in self.refused[:PROBLEMS_NAMED]]
            others = len(self.refused) - len(named)
            named += [f"{others} more files were left out too"] * bool(others)
            raise HotsetError(
                f"{'; '.join(named)}. Give a file or a folder of logs: "
                "`hotset analyze --help` lists the formats."
            )
        largest = sorted(self._largest, reverse=True)
        return {
            "version": REPORT_VERSION,
            "budget": self.study.budget,
            "budgets": self.study.budgets,
            **summary(self.total, self.study),
            "read": {
                "conversations": int(self.total["conversations"]),
                "formats": dict(self.formats),
                "skipped_files": self.refused,
                "skipped_records": self.damaged,
            },
            "method": {"rule": uses.RULE, "limits": uses.LIMITS},
            "conversations": [self._row(task, measured) for *_, task, measured in largest],
        }
