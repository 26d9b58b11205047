"""The referee's scores for one proxy on SQLite, and for two replicas on PostgreSQL behind nginx.

    python -m benchmarks.proxy.replicas PATH_TO_REFEREE_PY [--every 5] [--drill 10] [--model NAME]

It fails unless every score but the timings is the same.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts

from benchmarks.harness import show
from tests.full.team.servers import Postgres, nginx
from tests.providers.process import free_port, wait_until_listening

PROXY = [sys.executable, "-m", "hotset", "proxy"]
GIVEN = ["--port", "{port}", "--upstream", "{upstream}", "--budget", "{budget}"]
REPLICAS = ("a", "b")

app = cyclopts.App(help=__doc__)


@app.command(show=False)
def gateway(folder: Path, store: str, *, port: int, upstream: str, budget: str) -> None:
    """What the referee starts. It ends the whole process group."""
    flags = ["--upstream", upstream, "--budget", budget, "--store", store, "--log-format", "json"]
    replicas = {}
    for name in REPLICAS:
        with (folder / name).open("wb") as log:
            own = free_port()
            replicas[own] = subprocess.Popen([*PROXY, *flags, "--port", str(own)], stderr=log)
    assert all(wait_until_listening(process, own) for own, process in replicas.items())
    with nginx(folder, replicas, port):
        for process in replicas.values():
            process.wait()


@app.default
def main(
    referee: Path, *, every: int = 5, drill: int = 10, model: str = "claude-sonnet-4-6"
) -> None:
    def scores(command: list[str]) -> dict:
        match = ["--every", str(every), "--drill", str(drill), "--model", model]
        entrant = ["--proxy", shlex.join([*command, *GIVEN])]
        rows = subprocess.check_output([sys.executable, referee, *match, *entrant])
        return json.loads(rows.splitlines()[-1])

    with Postgres() as postgres, TemporaryDirectory() as folder:
        one = scores(PROXY)
        two = scores([sys.executable, "-m", __spec__.name, "gateway", folder, postgres.url()])
        served = [(Path(folder) / name).read_text().count('"request"') for name in REPLICAS]
    rows = [[name, str(one[name]), str(two[name])] for name in one if name != "name"]
    show(f"The replicas served {served[0]} and {served[1]}", ["", "one proxy", "replicas"], rows)
    if differing := [name for name, a, b in rows if a != b and not name.startswith("ms_")]:
        sys.exit(f"These differ: {', '.join(differing)}")


if __name__ == "__main__":
    app()
