"""The report as one page that needs nothing else."""

from pathlib import Path

import jinja2

from hotset.core.jsonio import Json
from hotset.errors import HotsetError
from hotset.lab.reports.findings import findings, reading, title
from hotset.paths import private_file

CONVERSATIONS_SHOWN = 40
NOTES_SHOWN = 200


def check_target(path: Path) -> None:
    """`--html *.jsonl` is an easy slip, and would write over a log."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() not in (".html", ".htm")):
        raise HotsetError(f"--html would write over {path}. Name a file that ends in .html.")


def render(report: Json) -> str:
    total = {name: value for name, value in report.items() if name != "conversations"}
    views = [total | {"title": "All conversations"}]
    views += [row | {"title": title(row)} for row in report["conversations"]]
    if report["read"]["conversations"] == 1:
        del views[0]
    views = [view | {"findings": findings(view)} for view in views]
    loader = jinja2.PackageLoader(__package__ or "", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    return template.render(report=report, views=views, notes=list(reading(report, NOTES_SHOWN)))


def write(report: Json, path: Path) -> None:
    """For its owner alone: it names their files."""
    try:
        private_file(path).write_text(render(report), encoding="utf-8")
    except OSError as error:
        raise HotsetError(f"{path} cannot be written: {error.strerror}") from error
