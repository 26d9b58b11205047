"""The real clients, from npm, in the git-ignored .tools/.

`python -m tests.full.clients.install` installs them; `installed()` does so on first use.
"""

import fcntl
import json
import subprocess
from pathlib import Path

TOOLS = Path(__file__).parents[3] / ".tools" / "clients"
VERSIONS = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.4",
    "opencode-ai": "1.19.5",
}


def installed() -> Path:
    """The folder that holds `claude`, `codex` and `opencode`. Call it with the network up."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    wanted = json.dumps({"private": True, "dependencies": VERSIONS})
    done = TOOLS / "installed.json"
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and done.read_text() == wanted):
            (TOOLS / "package.json").write_text(wanted)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=TOOLS, check=True)
            done.write_text(wanted)
    return TOOLS / "node_modules" / ".bin"


if __name__ == "__main__":
    print(installed())
