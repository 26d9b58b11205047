"""`hotset run` around a few lines of Python that stand in for a client."""

import sys

RUN = [sys.executable, "-m", "hotset", "run"]


def environment(home, source, **variables):
    client = home / "bin" / "claude"
    client.parent.mkdir()
    client.write_text(f"#!{sys.executable} -S\nimport json, os, signal, sys, time\n{source}")
    client.chmod(0o700)
    return {"HOME": str(home), "PATH": str(client.parent), "OMP_NUM_THREADS": "1", **variables}
