"""Errors that a user can act on. Their messages never quote a conversation or a key."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class HotsetError(Exception):
    """The command line prints the message as one line, with no traceback."""


class BadRequest(HotsetError, ValueError):
    """A request body that hotset cannot read."""


class StoreError(HotsetError):
    """The store cannot be opened, read or written."""


class ForeignStore(StoreError):
    """The store is of a newer format, or another program's. It is left untouched."""


class NotSigned(HotsetError):
    """A request to a cloud that hotset cannot or will not sign."""


class MissingExtra(HotsetError, ImportError):
    """A feature whose optional dependencies are not installed."""


def frames_of(error: Exception) -> str:
    """Where it happened, without the error's message, which could quote the conversation."""
    return "".join(traceback.format_tb(error.__traceback__))


def log_fault(what: str, error: Exception) -> None:
    logging.getLogger("hotset").error(
        "%s. Please report this %s:\n%s", what, type(error).__name__, frames_of(error)
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that their absence names the fix."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed. Install hotset's `{extra}` extra: "
            f"pip install 'hotset[{extra}]', or pip install '.[{extra}]' in a checkout."
        ) from error
