"""An interactive shell on a terminal of its own."""

import os
import re
import select
import subprocess
import termios
import time

import pyte

from tests.providers import PATIENCE

PROMPT = "shell>"
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\s")
_EXTENSIONS = re.compile(rb"\x1b\[(?:[<=>][\d;]*[a-z]|\?[\d;$]*[a-gi-km-z])")
"""Queries and keyboard modes, which pyte misreads."""


class Terminal:
    def __init__(self, env, cwd):
        self._fd, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self._shell = subprocess.Popen(
            ["/usr/bin/setsid", "-c", "/bin/bash", "--norc", "-i"],
            env=env | {"PS1": PROMPT, "TERM": "xterm-256color"},
            cwd=cwd,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._unread = ""
        self.screen = pyte.Screen(200, 50)
        self._drawing = pyte.ByteStream(self.screen)

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, text):
        """All that was shown before it, without blanks, which programs may draw as moves."""
        wanted, deadline = _ESCAPES.sub("", text), time.monotonic() + PATIENCE
        while wanted not in (shown := _ESCAPES.sub("", self._unread)):
            assert time.monotonic() < deadline, f"no {text!r} in {shown[-2000:]}"
            self._read()
        before, _, self._unread = shown.partition(wanted)
        return before

    def expect_screen(self, pattern):
        """The match in what is on the screen, for programs that redraw only what has changed."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, shown := "\n".join(self.screen.display))):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{shown}"
            self._read()
        return found

    def _read(self):
        if select.select([self._fd], [], [], 0.1)[0]:
            chunk = os.read(self._fd, 65536)
            self._unread += chunk.decode(errors="replace")
            self._drawing.feed(_EXTENSIONS.sub(b"", chunk))
            if b"\x1b[6n" in chunk:
                self.type("\x1b[1;1R")

    def __enter__(self):
        self.expect(PROMPT)
        return self

    def __exit__(self, *exception):
        os.close(self._fd)
        self._shell.wait(PATIENCE)
