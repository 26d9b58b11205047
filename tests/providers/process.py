"""`hotset proxy` as users run it: a process of its own, here with a scratch home."""

import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

START_SECONDS = 90
STACK_FRAME = '  File "'  # in a log, the sign of an unhandled exception


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(process, port):
    """False if the process ended, or took too long."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.01)
    return False


class Proxy:
    def __init__(self, upstream, home, *, budget=None, store=None, args=(), env=None):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.upstream, self.budget, self.args = upstream, budget, list(args)
        self.store = store or str(self.home / "store" / "hotset.db")
        self.port, self.process, self.offset = free_port(), None, 0
        self._clock, self._log = self.home / "clock", self.home / "proxy.log"
        self._clock.write_bytes(struct.pack("d", 0))
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(Path(__file__).parent / "clock"),
            "TEST_CLOCK_FILE": str(self._clock),
            "OMP_NUM_THREADS": "1",
            **(env or {}),
        }

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        flags = ["--port", str(self.port), "--upstream", self.upstream, "--store", self.store]
        flags += ["--budget", str(self.budget)] if self.budget else []
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "hotset", "proxy", *flags, *self.args],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if not wait_until_listening(self.process, self.port):
            self.kill()
            raise RuntimeError(f"The proxy did not start:\n{self.log}")
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(15)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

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
            timeout=START_SECONDS,
        )

    def stats(self):
        finished = self.cli("stats", "--json", "--store", self.store)
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()
