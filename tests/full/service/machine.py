"""A scratch home whose systemctl and launchctl run the service from the file that hotset wrote."""

import json
import os
import plistlib
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

UNIT, PLIST = ".config/systemd/user/hotset.service", "Library/LaunchAgents/hotset.proxy.plist"


def supervised(home):
    """A folder for PATH that holds the two stand-ins."""
    folder = home / "supervisors"
    folder.mkdir()
    for name in ("systemctl", "launchctl"):
        command = shlex.join([sys.executable, "-S", __file__, name])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"')
        (folder / name).chmod(0o700)
    return str(folder)


def defined(home):
    """The command and the variables in the service's file."""
    if (home / PLIST).exists():
        job = plistlib.loads((home / PLIST).read_bytes())
        return job["ProgramArguments"], job["EnvironmentVariables"]
    lines = [line.partition("=") for line in (home / UNIT).read_text().splitlines()]
    words = [
        (key, shlex.split(text.removeprefix(":").replace("%%", "%")))
        for key, _, text in lines
        if key in ("ExecStart", "Environment")
    ]
    return words[0][1], dict(value[0].split("=", 1) for _, value in words[1:])


def stop(home):
    """Returns once the process has ended."""
    record = home / "supervisors" / "process.json"
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = json.loads(record.read_text())
        record.unlink()
        process = os.pidfd_open(pid)
        os.kill(pid, signal.SIGTERM)
        select.select([process], [], [], 60)
        os.close(process)


def _start(home):
    command, env = defined(home)
    with (home / "supervisors" / "log").open("ab") as log:
        process = subprocess.Popen(
            command,
            env={"HOME": str(home), "OMP_NUM_THREADS": "1"} | env,
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (home / "supervisors" / "process.json").write_text(json.dumps(process.pid))


if __name__ == "__main__":
    home, words = Path.home(), set(sys.argv[1:])
    with (home / "supervisors" / "calls").open("a") as calls:
        print(*sys.argv[1:], file=calls)
    if words & {"restart", "--now", "unload"}:
        stop(home)
    if words & {"restart", "load"}:
        _start(home)
