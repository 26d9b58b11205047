"""Finds the command that was named, runs it, and turns its errors into one line."""

import importlib
import io
import os
import pkgutil
import sys

from cyclopts import App

from hotset import cli
from hotset.errors import HotsetError


def dispatch(words: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows, or an old locale, cannot hold every character of a conversation.
        sys.stdout.reconfigure(errors="backslashreplace")
    names = [found.name for found in pkgutil.iter_modules(cli.__path__) if found.name[0] != "_"]
    app = App(name="hotset", help="Run an LLM agent's context window as a cache.")
    # Importing only the command that was named keeps start-up quick and the proxy small.
    for name in [name for name in names if name in words[:1]] or names:
        app.command(importlib.import_module(f"{cli.__name__}.{name}").command, name=name)
    try:
        app(words)
    except HotsetError as error:
        sys.exit(f"hotset: {error}")
    except BrokenPipeError:
        # The reader has had enough, as `head` does, and Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
