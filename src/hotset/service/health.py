"""The state of the service in words, for `hotset service status` and for the doctor."""

from typing import NamedTuple

from hotset.base.settings import load_settings
from hotset.service import state
from hotset.service.state import Service
from hotset.service.supervisors import supervisor

RESTART = "Run `hotset service restart`."


class Health(NamedTuple):
    service: Service | None
    summary: str
    fix: str = ""
    """Empty if nothing is wrong."""


def health() -> Health:
    service = state.find()
    if not service and state.installed_port() is None:
        return Health(None, "The service is not installed.")
    if not service:
        fix = f"Run `hotset service install` again. To see why it stopped: {supervisor().log}"
        return Health(None, "The service is installed, but not running.", fix)
    where = f"The service is running on {service.url}"
    if not service.answers:
        return Health(service, f"{where}, but does not answer.", RESTART)
    if service.is_outdated:
        # The file names a Python, which an upgrade may have moved.
        fix = "Run `hotset service install` again, which restarts it."
        return Health(service, f"{where}, but hotset has been upgraded since it started.", fix)
    if changed := service.differences(load_settings(user_only=True)):
        return Health(service, f"{where}, but {', '.join(changed)} has changed since.", RESTART)
    return Health(service, f"{where}.")
