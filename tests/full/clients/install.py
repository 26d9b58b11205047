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
GEMINI = TOOLS.with_name("gemini"), {"@google/gemini-cli": "0.72.0"}


def installed(folder: Path = TOOLS, versions: dict[str, str] = VERSIONS) -> Path:
    """The folder that holds the packages' programs. Call it with the network up."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = json.dumps({"private": True, "dependencies": versions})
    done = folder / "installed.json"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and done.read_text() == wanted):
            (folder / "package.json").write_text(wanted)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=folder, check=True)
            done.write_text(wanted)
    return folder / "node_modules" / ".bin"


if __name__ == "__main__":
    print(installed(), installed(*GEMINI))
