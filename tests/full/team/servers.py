"""A real PostgreSQL and a real nginx on loopback, from `install.sh`."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

from tests.providers import PATIENCE, free_port, until
from tests.providers.process import wait_until_listening

ROOT = Path(__file__).parents[3]
TOOLS = ROOT / ".tools" / "team"
PASSWORD = "a-test-password"
# PostgreSQL will not run as root, and another user may have no way into this checkout.
NOT_AS_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)


def program(name):
    assert (TOOLS / name).exists(), f"{name} is missing. Run tests/full/team/install.sh."
    return TOOLS / name


class Postgres:
    def __init__(self, *, fsync=True):
        """Without `fsync` a commit outlives PostgreSQL's crash, though not the machine's."""
        self._fsync = fsync
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="hotset-postgres-")), free_port()
        self._names = count()
        self._options = {"cwd": self.folder, "env": {"LC_ALL": "C"}, "stdin": subprocess.DEVNULL}

    def __enter__(self):
        (self.folder / "password").write_text(PASSWORD)
        # Most databases sort as a language does, and not by bytes.
        flags = "-D data -U team -A password -E UTF8 --locale-provider=icu --icu-locale=en"
        command = [*NOT_AS_ROOT, program("bin/initdb"), *flags.split(), "-N", "--pwfile=password"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, name="postgres"):
        return (
            f"postgresql://team:{PASSWORD}@127.0.0.1:{self.port}/{name}?connect_timeout={PATIENCE}"
        )

    def database(self, options=""):
        """The URL of a new one."""
        name = f"test_{next(self._names)}"
        run(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        flags += [] if self._fsync else ["-F"]
        with (self.folder / "log").open("ab") as log:
            command = [*NOT_AS_ROOT, program("bin/postgres"), *flags]
            self.process = subprocess.Popen(command, stderr=log, **self._options)
        until(self._is_up)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return run(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False

    def crash(self):
        """With no checkpoint, so that the next start has to recover from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def backends(self):
        """The processes that serve hotset's connections."""
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'hotset'"
        return [pid for (pid,) in run(self.url(), query)]


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def nginx(folder, replica_ports, port=None):
    """Round-robin, by the very configuration that the deployment page shows. Yields its URL."""
    port, folder = port or free_port(), Path(folder)
    shown = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    servers = "".join(f"server 127.0.0.1:{n} max_fails=0;" for n in replica_ports)
    site = re.sub(r"(server \S+:8787.*;\s+)+", servers, shown[1])
    site = re.sub(r"listen .*;", f"listen 127.0.0.1:{port};", re.sub(r"ssl_cert.*;", "", site))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    user = "user root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {paths} {site} }}"
    )
    flags = ["-p", folder, "-c", folder / "nginx.conf", "-e", folder / "nginx.log"]
    with subprocess.Popen([program("sbin/nginx"), *flags]) as process:
        try:
            assert wait_until_listening(process, port), (folder / "nginx.log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
