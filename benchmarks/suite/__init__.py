"""The parts of `python -m benchmarks`. Each module's `figures(run)` times one interface."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    quick: bool
    litellm: Path | None
    mem0: Path | None
    libcachesim: Path | None

    @property
    def repeats(self) -> int:
        return 3 if self.quick else 7

    def sizes(self, usual: int) -> list[int]:
        return [usual // 10, usual, *[usual * 10] * (not self.quick)]

    def cpu_ms(self, action: Callable[[], object], repeats: int | None = None) -> float:
        """The median, in this process."""
        samples = []
        for _ in range(repeats or self.repeats):
            started = time.process_time()
            action()
            samples.append((time.process_time() - started) * 1e3)
        return median(samples)

    def command_ms(
        self,
        *words: object,
        repeats: int | None = None,
        stdin: bytes = b"",
        env: dict | None = None,
    ) -> float:
        """The median CPU time of `python -m WORDS`, with its children, under a scratch home."""
        samples = []
        for _ in range(repeats or self.repeats // 2):
            before = sum(os.times()[2:4])
            ended = subprocess.run(
                [sys.executable, "-m", *map(str, words)],
                input=stdin,
                capture_output=True,
                cwd=self.folder,
                env={"HOME": str(self.folder), "OMP_NUM_THREADS": "1"} | (env or {}),
            )
            assert ended.returncode == 0, ended.stderr.decode()
            samples.append((sum(os.times()[2:4]) - before) * 1e3)
        return median(samples)
