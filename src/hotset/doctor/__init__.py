"""`hotset doctor`: checks of the set-up. They change nothing. Only live.py asks a provider."""

from hotset.base.settings import load_settings
from hotset.doctor import clients, setup
from hotset.doctor.finding import Finding, problem
from hotset.errors import HotsetError

__all__ = ["Finding", "examine"]


def examine(store: str | None = None) -> list[Finding]:
    try:
        settings = load_settings(store=store)
        findings = [*setup.settings(settings), *setup.store(settings), setup.service()]
    except HotsetError as error:
        findings = [problem("settings", error, "Correct that, and run `hotset doctor` again.")]
    return [*findings, *clients.examine()]
