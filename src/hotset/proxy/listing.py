"""Lists a proxy among those that are running, for the status line, the doctor and `hotset run`."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hotset import dashboard
from hotset.base import running
from hotset.base.paths import private_file
from hotset.base.settings import Settings


@contextmanager
def listed(url: str, settings: Settings, **about: Any) -> Iterator[None]:
    """`settings` hold the dashboard's key. Only a proxy on loopback is listed."""
    if (port := running.port_in(url)) is None:
        yield
        return
    file, link = Path(running.file_for(port)), dashboard.link(url, settings)
    entry = {"pid": os.getpid(), "port": port, "key": settings.dashboard_key, "link": link}
    # A proxy with no home to write to serves all the same.
    with suppress(OSError):
        private_file(file).write_text(json.dumps(entry | about))
    try:
        yield
    finally:
        with suppress(OSError):
            file.unlink()
