"""`hotset hooks`: Claude Code hooks, for use without the proxy."""

from typing import Annotated

from cyclopts import App, Parameter

from hotset.errors import HotsetError
from hotset.hooks import DEFAULT_LIMIT
from hotset.hooks import install as settings

command = App(help="Have Claude Code page long results and restore pins after a compaction.")

InProject = Annotated[
    bool,
    Parameter(negative="", help="Use .claude/settings.local.json here, and not your own settings."),
]
SMALLEST_LIMIT = 2_000


@command.command
def install(*, project: InProject = False, limit: int = DEFAULT_LIMIT) -> None:
    """Add the hooks to Claude Code's settings. Everything else there is kept.

    Parameters
    ----------
    limit
        A result of more characters than this is paged to a third of it.
    """
    if limit < SMALLEST_LIMIT:
        raise HotsetError(f"--limit must be at least {SMALLEST_LIMIT:,} characters.")
    file = settings.settings_file(project)
    state = "now" if settings.install(file, limit) else "already"
    print(f"The hooks are {state} in {file}")
    print(f"To undo: hotset hooks uninstall{' --project' * project}")


@command.command
def uninstall(*, project: InProject = False) -> None:
    """Take the hooks out again, and nothing else."""
    file = settings.settings_file(project)
    print(f"Removed the hooks from {file}" if settings.uninstall(file) else f"No hooks in {file}")
