"""Errors that a user can act on. Their messages never quote a conversation or a key."""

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


class MissingExtra(HotsetError, ImportError):
    """A feature whose optional dependencies are not installed."""


class LongJob(Exception):
    """Not an error: a hurried request needs more than a moment, and nothing has been saved."""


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
