"""Runs the client so that a shell or a supervisor cannot tell that hotset stands between."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn


async def supervise(command: Sequence[str], env: Mapping[str, str]) -> int:
    """The exit code, or minus the signal that ended it. It shares our terminal and our group."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)
        return await asyncio.to_thread(subprocess.call, command, env=env)

    loop = asyncio.get_running_loop()
    ended: asyncio.Future[int] = loop.create_future()

    def look() -> None:
        pid, status = (0, 0) if ended.done() else os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status):
            # The shell waits on us, and takes the terminal back only once we stop too.
            if _has_terminal():
                os.kill(os.getpid(), signal.SIGSTOP)
                # `fg` has woken the whole group, and the client may have stopped again since.
                if not _in_foreground():
                    os.kill(child.pid, signal.SIGCONT)
        elif pid:
            child.returncode = os.waitstatus_to_exitcode(status)
            ended.set_result(child.returncode)

    def forward(number: signal.Signals) -> None:
        # What a key sends has reached the whole group, and a second Ctrl-C would mean "quit".
        if not ended.done() and not (number in typed and _in_foreground()):
            os.kill(child.pid, number)

    typed = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
    for number in (*typed, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        # One that is ignored, as under nohup, stays ignored in the client.
        if signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, forward, number)
    loop.add_signal_handler(signal.SIGCHLD, look)
    child = subprocess.Popen(command, env=env, close_fds=False)
    return await ended


def _foreground_group() -> int | None:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno())
    return None


def _has_terminal() -> bool:
    return _foreground_group() is not None


def _in_foreground() -> bool:
    return _foreground_group() == os.getpgrp()


def exit_as(code: int) -> NoReturn:
    """A shell's loop breaks on a death by Ctrl-C, but not on the status 130."""
    if code < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
