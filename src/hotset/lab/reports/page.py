"""The report as one page that needs nothing else."""

from dataclasses import asdict
from pathlib import Path

import jinja2
from xxhash import xxh3_64_hexdigest

from hotset.base.jsonio import Json
from hotset.base.paths import private_file
from hotset.errors import HotsetError
from hotset.lab import summary
from hotset.lab.analysis import Results
from hotset.lab.reports import conversations
from hotset.lab.reports.findings import UNITS, every_policy, findings, short_study
from hotset.lab.reports.opening import opening
from hotset.lab.reports.reading import reading
from hotset.lab.study import USUAL_BUDGET, Study
from hotset.lab.words import one_line

CONVERSATIONS_SHOWN = 40
NOTES_SHOWN = 200
TITLE_CHARS = 110


def check_target(path: Path) -> None:
    """`--html *.jsonl` is an easy slip, and would write over a log."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() not in (".html", ".htm")):
        raise HotsetError(f"--html would write over {path}. Name a file that ends in .html.")


def _sections(figures: Json, study: Study, budget_is_set: bool) -> Json:
    """All that depends on the budget, by the id of the element that shows it."""
    sections = {
        "opening": opening(figures, budget_is_set=budget_is_set),
        "short-study": [short_study(figures, study)],
        "policies": [every_policy(figures, study, list(UNITS))],
        "findings": [findings(figures)],
    }
    return {place: list(map(asdict, shown)) for place, shown in sections.items()}


def _view(at_stops: list[Json], study: Study, budget_is_set: bool) -> Json:
    """All conversations, or one. The script draws plots, and words nothing else."""
    figures = at_stops[0]
    curves = {
        name: {
            "hitRate": row["curve"]["hit_rate"],
            "refetches": [
                round((misses - row["compulsory"]) * 100 / figures["steps"], 3)
                for misses in row["curve"]["misses"]
            ],
        }
        for name, row in figures["policies"].items()
    }
    view = {
        "id": "all",
        "title": "All conversations",
        "stops": [_sections(each, study, budget_is_set) for each in at_stops],
        "curves": curves,
        "bestHitRate": figures["floor_hit_rate"],
        "distances": figures["reuse_distances"],
    }
    if "file" in figures:
        entry = conversations.entry(figures)
        place = ascii([figures["file"], figures["name"], figures["started"], figures["totals"]])
        view |= {
            "id": xxh3_64_hexdigest(place.encode())[:10],
            "title": one_line(
                f"{entry.cost} · {entry.about} · {entry.prompt}".strip(" ·"), TITLE_CHARS
            ),
            "entry": asdict(entry),
            "workingSet": figures["working_set"],
        }
    return view


def render(results: Results, budget_is_set: bool) -> str:
    study = results.study
    reports = [summary.report(results, stop) for stop in study.stops]
    each_conversation = zip(*(report["conversations"] for report in reports), strict=True)
    views = [
        _view(list(at_stops), study, budget_is_set) for at_stops in (reports, *each_conversation)
    ]
    # Requests with the same opening, saved in one file, have nothing else to tell them apart.
    for number, view in enumerate(views):
        if any(view["id"] == earlier["id"] for earlier in views[:number]):
            view["id"] += f"-{number}"
    report = reports[0]
    data = {
        "stops": study.stops,
        "asked": study.settings.budget,
        "usualBudget": USUAL_BUDGET,
        "budgets": study.budgets,
        "policies": [summary.OPT, *study.policies],
        "plotted": [summary.OPT, *study.short_list],
        "views": views,
    }
    loader = jinja2.PackageLoader(__package__ or "", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    return template.render(
        data=data,
        listing=conversations.heading(len(views) - 1, report["read"]["conversations"]),
        unlisted=report["read"]["conversations"] - (len(views) - 1),
        reading=reading(report, NOTES_SHOWN),
        method=report["method"],
    )


def write(results: Results, path: Path, *, budget_is_set: bool) -> None:
    """For its owner alone: it quotes their prompts and names their files."""
    try:
        private_file(path).write_text(render(results, budget_is_set), encoding="utf-8")
    except OSError as error:
        raise HotsetError(f"{path} cannot be written: {error.strerror}") from error
