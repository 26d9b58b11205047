"""Where the work is done: in this process, on every core, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from hotset.errors import HotsetError, needs_extra

WORTH_A_POOL = 8_000_000
"""Bytes of logs. Less is done before new processes would have started."""
CONNECT_SECONDS = 10


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local(jobs: int) -> Iterator[Executor | None]:
    if jobs <= 1:
        yield None
        return
    # Forking is unsafe beside the thread that draws the progress bar.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield pool
    except BrokenExecutor as error:
        raise HotsetError("a worker was killed, perhaps for memory. Try fewer --jobs.") from error
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """The workers need hotset installed, and the logs at the same paths as here."""
    with needs_extra("cluster"):
        from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise HotsetError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            raise HotsetError(f"the Dask cluster at {address} has no workers.")
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
