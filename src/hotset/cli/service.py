"""hotset service"""

import sys
from contextlib import suppress
from textwrap import indent

from cyclopts import App

from hotset.base.settings import checked, load_settings
from hotset.cli._text import Flag
from hotset.errors import HotsetError
from hotset.service import setup, state
from hotset.service.health import health
from hotset.service.supervisors import supervisor

command = App(help="Keep the proxy running for you, under systemd or launchd.")

NOT_RUNNING = 3
"""The exit code of `systemctl status` for the same."""


@command.command
def install(*, port: int | None = None, yes: Flag = False, dry_run: Flag = False) -> None:
    """Start the proxy now and at each login, with the settings of your own hotset.toml.

    Parameters
    ----------
    port
        By default the one that it has, or else the `port` setting.
    yes
        Do not ask first. It asks only at a terminal.
    dry_run
        Only show what would be written.
    """
    settings, chosen = load_settings(user_only=True), supervisor()
    port = (state.installed_port() or settings.port) if port is None else port
    if not checked({"port": port}, "--{flag}")["port"]:
        raise HotsetError("clients need a port that stays the same. Give --port a number above 0.")
    draft = setup.draft(chosen, port)
    print(f"This goes into {chosen.file}:\n\n{indent(draft.text, '    ')}")
    if draft.left_out:
        print(f"The service will not have {', '.join(draft.left_out)} from this shell.\n")
    if dry_run or not (yes or _agrees()):
        return print("Nothing was written.")
    _check_free(port)
    service = setup.install(chosen, draft)
    print(f"The service is running on {service.url}, and `hotset run` now uses it.")
    print(f"To send a client through it without `hotset run`:\n\n{setup.pointers(service.url)}")
    print("\nTo undo: hotset service uninstall")


def _agrees() -> bool:
    with suppress(EOFError):
        return not sys.stdin.isatty() or input("Install it? [y/N] ").lower() in ("y", "yes")
    return False


def _check_free(port: int) -> None:
    from hotset.base.running import LOOPBACK
    from hotset.proxy.server import bound

    if not ((service := state.find()) and service.port == port):
        for each in bound(LOOPBACK, port):
            each.close()


@command.command
def status() -> None:
    """Say whether it is running, and whether it needs a restart."""
    service, summary, fix = health()
    print(f"{summary} {fix}".strip())
    if not (service and service.answers):
        sys.exit(NOT_RUNNING)
    # The link holds a key, so it is for a person's eyes and not for a log.
    if sys.stdout.isatty():
        print(f"Dashboard: {service.link}")
    print(f"\n{setup.pointers(service.url)}")


@command.command
def restart() -> None:
    """Take up changed settings. Requests that are under way are finished first."""
    load_settings(user_only=True)
    if state.installed_port() is None:
        raise HotsetError("the service is not installed. Run `hotset service install`.")
    print(f"The service is running on {setup.start(supervisor()).url}.")


@command.command
def uninstall() -> None:
    """Stop it, and remove all that `install` wrote. Your conversations stay in the store."""
    chosen, port = supervisor(), state.installed_port()
    was_there = chosen.file.exists()
    setup.uninstall(chosen)
    print(f"Removed {chosen.file}." if was_there else "The service is not installed.")
    if port:
        print(f"If you pointed a client at {state.url_at(port)}, take that line out again.")


@command.command
def run(*, port: int | None = None) -> None:
    """Be the service, in the foreground. This is what systemd or launchd starts."""
    from hotset.proxy import logs, server
    from hotset.service.process import serve

    settings = load_settings(user_only=True, port=port)
    logs.configure(settings.log_format)
    with suppress(KeyboardInterrupt):
        server.run(serve(settings))
