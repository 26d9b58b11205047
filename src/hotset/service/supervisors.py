"""The programs that keep a user's service running, and the file that each of them reads."""

import os
import plistlib
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from hotset.errors import HotsetError

SECONDS = 60
"""For a command. A proxy that is told to stop first finishes its requests."""


class Supervisor(ABC):
    name: str
    file: Path
    log: str
    """Where the service's output can be read."""

    @abstractmethod
    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        """The text of `file`."""

    @abstractmethod
    def start(self) -> None:
        """From `file` as it is now, in place of any that is running, and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Now and at later logins. One that is not running is no error."""

    def remove(self) -> None:
        self.stop()
        self.file.unlink(missing_ok=True)

    def _run(self, *command: str, check: bool = True) -> None:
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
            problem = done.returncode and (" ".join(done.stderr.split()) or "no reason given")
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = getattr(error, "strerror", "it did not end")
        if problem and check:
            raise HotsetError(
                f"`{' '.join(command)}` failed: {problem.rstrip('.')}. Without {self.name}, keep "
                "`hotset service run` going by other means."
            )


class Systemd(Supervisor):
    name, unit = "systemd", "hotset.service"
    log = "journalctl --user -u hotset"

    def __init__(self) -> None:
        self.file = platformdirs.user_config_path() / "systemd" / "user" / self.unit

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        lines = [
            "[Unit]",
            "Description=hotset, a context manager for LLM agents",
            "",
            "[Service]",
            # The colon keeps systemd from reading a $ in a path as a variable.
            f"ExecStart=:{' '.join(map(_quoted, command))}",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in env.items()),
            "Restart=on-failure",
            "RestartSec=2",
            "UMask=0077",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def start(self) -> None:
        self._run("systemctl", "--user", "daemon-reload")
        self._run("systemctl", "--user", "enable", self.unit)
        self._run("systemctl", "--user", "restart", self.unit)

    def stop(self) -> None:
        self._run("systemctl", "--user", "disable", "--now", self.unit, check=False)

    def remove(self) -> None:
        super().remove()
        self._run("systemctl", "--user", "daemon-reload", check=False)


def _quoted(word: str) -> str:
    for special, spelt in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n")):
        word = word.replace(special, spelt)
    return f'"{word}"'


class Launchd(Supervisor):
    name, label = "launchd", "hotset.proxy"

    def __init__(self) -> None:
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{self.label}.plist"
        self.log = str(Path.home() / "Library" / "Logs" / "hotset.log")

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        job = {
            "Label": self.label,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 40,
            "StandardErrorPath": self.log,
            "Umask": 0o077,
        }
        return plistlib.dumps(job).decode()

    def start(self) -> None:
        self.stop()
        self._run("launchctl", "load", str(self.file))

    def stop(self) -> None:
        # Unlike `bootout`, this returns only once the job has gone.
        self._run("launchctl", "unload", str(self.file), check=False)

    def remove(self) -> None:
        super().remove()
        Path(self.log).unlink(missing_ok=True)


def supervisor() -> Supervisor:
    if os.name == "nt":
        raise HotsetError(
            "hotset installs no service on Windows. Have Task Scheduler start `hotset service run`."
        )
    return Launchd() if sys.platform == "darwin" else Systemd()
