"""`hotset run` around a few lines of Python that stand in for a client."""

import shlex
import sys

RUN = [sys.executable, "-m", "hotset", "run"]

# Python runs a handler only between bytecodes, so a signal that lands just before a blocking call
# waits for that call to end. Clients that handle signals must therefore never block for long.
PRELUDE = """
import json, os, select, signal, sys, time

def typed():
    while not select.select([0], [], [], 0.05)[0]:
        pass
    return input()
"""


def environment(home, source, **variables):
    client = home / "bin" / "claude"
    client.parent.mkdir()
    # A #! line cannot hold a path that is long or has a space.
    command = shlex.join([sys.executable, "-S", "-c", PRELUDE + source])
    client.write_text(f'#!/bin/sh\nexec {command} "$@"')
    client.chmod(0o700)
    return {
        "HOME": str(home),
        "ANTHROPIC_API_KEY": "dummy",
        "PATH": str(client.parent),
        "OMP_NUM_THREADS": "1",
        **variables,
    }
