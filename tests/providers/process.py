"""Servers as users run them: each a process of its own, here with a scratch home."""

import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from .agent import request
from .waiting import PATIENCE, until

STACK_FRAME = '  File "'  # in a log, the sign of an unhandled exception
_reserved = []


def free_port():
    """Linux gives it to no one else while this process lives, even as its server restarts.

    The socket that holds it never listens, so a server with SO_REUSEADDR can bind beside it.
    """
    _reserved.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def wait_until_listening(process, port):
    """False if the process ended first."""

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(lambda: process.poll() is not None or listening())
    return process.returncode is None


class Server:
    """A subclass gives `command()`, which listens on `port`."""

    def __init__(self, home, env):
        self.home, self.port, self.process = Path(home), free_port(), None
        self.home.mkdir(parents=True, exist_ok=True)
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
        # Each scratch home would download the embedder again.
        self.env |= {"HF_HUB_OFFLINE": "1", **env}
        self._log = self.home / f"{type(self).__name__.lower()}.log"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            if not wait_until_listening(self.process, self.port):
                raise RuntimeError(f"It did not start:\n{self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()


class Proxy(Server):
    def __init__(self, upstream, home, *, budget=None, store=None, args=(), env=None):
        self._clock, self.offset = Path(home) / "clock", 0
        shifted = {
            "PYTHONPATH": str(Path(__file__).parent / "clock"),
            "TEST_CLOCK_FILE": str(self._clock),
        }
        super().__init__(home, shifted | (env or {}))
        self._clock.write_bytes(struct.pack("d", 0))
        self.upstream, self.budget, self.args = upstream, budget, list(args)
        self.store = store or str(self.home / "store" / "hotset.db")

    def command(self):
        flags = ["--port", str(self.port), "--upstream", self.upstream, "--store", self.store]
        flags += ["--budget", str(self.budget)] if self.budget else []
        return [sys.executable, "-m", "hotset", "proxy", *flags, *self.args]

    def restart(self):
        """Come back on the same port and store, with no chance to tidy up."""
        self.kill()
        self.start()

    def advance(self, seconds):
        self.offset += seconds
        with self._clock.open("r+b") as file:
            file.write(struct.pack("d", self.offset))

    def cli(self, *args):
        return subprocess.run(
            [sys.executable, "-m", "hotset", *args],
            env=self.env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def stats(self):
        if self.process.poll() is None:
            request(f"{self.url}/hotset")  # It saves behind a reply, and answers this once it has.
        finished = self.cli("stats", "--json", "--store", self.store)
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)
