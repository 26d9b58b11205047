"""Several processes on one port, under a parent that only replaces them and passes on SIGTERM."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory

from hotset.base.access import Guard
from hotset.base.settings import Settings
from hotset.errors import ForeignStore, HotsetError, StoreError
from hotset.proxy import logs
from hotset.proxy.server import bound, on_sigterm, run, serving, url_of
from hotset.store import IN_MEMORY, open_store

log = logging.getLogger("hotset")

RESTART_SECONDS = 1.0
_SPAWN = multiprocessing.get_context("spawn")


def supervise(settings: Settings, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or Ctrl-C. `announce` is given the URL once every worker is serving."""
    _check(settings)
    with ExitStack() as stack:
        if settings.metrics:
            # prometheus_client reads this when a worker first imports it.
            folder = stack.enter_context(TemporaryDirectory(prefix="hotset-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        # The parent holds the port too, so connections wait while a worker is replaced.
        sockets = [stack.enter_context(each) for each in bound(settings.host, settings.port)]
        workers: list[_Worker] = []
        stop, ring = map(stack.enter_context, socket.socketpair())
        # An exception could come between a worker's start and its place in the list.
        ring.setblocking(False)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(ring.fileno()))
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        try:
            workers.extend(_Worker(settings, sockets, n) for n in range(settings.workers))
            for worker in workers:
                if stop in wait([stop, worker.news]):
                    return
                worker.check()
            announce(url_of(settings.host, sockets))
            while stop not in (ended := wait([stop, *(w.process.sentinel for w in workers)])):
                for n, worker in enumerate(workers):
                    if worker.process.sentinel in ended:
                        worker.bury()
                        if wait([stop], RESTART_SECONDS):
                            return
                        workers[n] = _Worker(settings, sockets, n)
        finally:
            for each in sockets:
                each.close()
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.join()


def _check(settings: Settings) -> None:
    if sys.platform == "win32":
        raise HotsetError("several workers need Linux or macOS. Run replicas instead.")
    Guard(settings.host, settings.token, settings.tenants)
    with closing(open_store(settings.store)) as store:
        if str(store) == IN_MEMORY:
            raise HotsetError("workers cannot share a store in memory. Give a path or a URL.")
        try:
            store.steering("")
        except StoreError as error:
            if isinstance(error, ForeignStore):
                raise


class _Worker:
    def __init__(self, settings: Settings, sockets: list[socket.socket], number: int):
        self._settings = settings
        self.news, theirs = _SPAWN.Pipe(duplex=False)
        self.process: BaseProcess = _SPAWN.Process(
            target=_work, args=(settings, sockets, number, theirs)
        )
        with theirs:
            self.process.start()

    def check(self) -> None:
        """Waits until it is serving, or has said why it cannot."""
        try:
            problem = self.news.recv()
        except EOFError:
            problem = "a worker ended as it started."
        if problem:
            raise HotsetError(problem)

    def bury(self) -> None:
        self.process.join()
        log.error("A worker ended with status %s, and is replaced.", self.process.exitcode)
        if self._settings.metrics:
            from prometheus_client.multiprocess import mark_process_dead

            mark_process_dead(self.process.pid)  # type: ignore[no-untyped-call]


def _work(settings: Settings, sockets: list[socket.socket], number: int, news: Connection) -> None:
    # Ctrl-C reaches the whole group, and it is the parent that decides.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logs.configure(settings.log_format)

    async def serve() -> None:
        stop, parent = on_sigterm(), multiprocessing.parent_process()
        assert parent
        loop = asyncio.get_running_loop()

        def orphaned() -> None:
            loop.remove_reader(parent.sentinel)
            stop.set()

        loop.add_reader(parent.sentinel, orphaned)
        async with serving(settings, sockets=sockets, sweeps=not number):
            with suppress(BrokenPipeError):
                news.send("")
            await stop.wait()

    try:
        run(serve())
    except HotsetError as error:
        news.send(str(error))
        sys.exit(1)
