"""Tests wait for events and never for a length of time, so this limit only ends a hang."""

import time

PATIENCE = 240


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
