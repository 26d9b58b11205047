"""`hotset analyze`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from hotset.base.wording import counted
from hotset.cli._text import Flag
from hotset.errors import HotsetError

if TYPE_CHECKING:
    from hotset.lab.analysis import Analysis, Results

Names = Annotated[list[str] | None, Parameter(negative="")]

USUAL_SHAPE, USUAL_BUS = "80x8x128x2", 3350


def command(
    *paths: Path,
    budget: int | None = None,
    json: Flag = False,
    html: Path | None = None,
    full: Flag = False,
    policy: Names = None,
    unit: Literal["tokens", "seconds", "dollars"] | None = None,
    bill: Literal["all", "none", "sample"] = "all",
    cache: bool = True,
    shape: str = USUAL_SHAPE,
    bus: float = USUAL_BUS,
    format: str = "",
    store: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> None:
    """Show what your agent cost, where the money went, and what hotset would have saved.

    Reads claude-code, codex, opencode, gemini-cli, pi, openai-chat, otel, atif, harbor-viewer,
    swe-agent, mini-swe-agent, openhands-output, tau-bench and tau2-bench logs, and hotset's own
    store. It needs no key and sends nothing anywhere.

    Parameters
    ----------
    paths
        Log files or folders. With none, the places where those agents keep their logs.
    budget
        A budget in tokens to weigh against having none. By default the one in your settings.
    json
        Print every figure, for each conversation and in total.
    html
        Also write a page to this file, with plots and a slider over budget.
    full
        Compare every policy, and add the findings. --unit, --shape and --bus imply it.
    policy
        Compare only this policy; repeat for more. Add +pin to a name to pin its anchors.
    unit
        What the average cost of using a block is shown in. By default tokens.
    bill
        With none, nothing is replayed, and no saving is shown. sample now means all.
    cache
        Keep each log's results, so that the next run does only what is new.
    shape
        A model's layers, KV heads, head size and bytes a value, for the KV cache.
    bus
        Memory bandwidth in GB/s, for the KV cache.
    format
        Read every file as this format, in place of telling by content.
    store
        Read this store of hotset's, a path or a postgresql:// URL, and any paths given.
    jobs
        Processes to use. By default one for each core.
    cluster
        The address of a Dask scheduler whose workers see the logs at the same paths.
    """
    from hotset.base.settings import load_settings
    from hotset.lab import summary
    from hotset.lab.analysis import Analysis
    from hotset.lab.cache import Cache
    from hotset.lab.reports import page, stream, terminal
    from hotset.lab.study import Shape, Study, planning_only
    from hotset.logs.readers import FORMATS

    if format and format not in FORMATS:
        raise HotsetError(f"--format must be one of {', '.join(FORMATS)}.")
    if jobs is not None and jobs < 1:
        raise HotsetError("--jobs must be 1 or more.")
    if html:
        page.check_target(html)
    if bill == "sample":
        print("--bill sample is gone: every conversation is replayed.", file=sys.stderr)
    settings, budget_is_set = load_settings(budget=budget), bool(load_settings().budget)
    full = full or bool(unit) or (shape, bus) != (USUAL_SHAPE, USUAL_BUS)
    study = Study(
        planning_only(settings),
        only=tuple(policy or ()),
        full=full or bool(html),
        page=bool(html),
        replay=bill != "none",
        shape=Shape.parse(shape, bus),
    )
    with tempfile.SpooledTemporaryFile(1 << 20) as spool:
        output = stream.JsonStream(study, spool)
        analysis = Analysis(
            _logs(paths, store, settings.store),
            study,
            format=format,
            keep=page.CONVERSATIONS_SHOWN if html else terminal.CONVERSATIONS_SHOWN,
            each=output.add if json else None,
            cache=Cache(study) if cache else None,
        )
        results = _run(analysis, jobs, cluster)
        if html:
            page.write(results, html, budget_is_set=budget_is_set)
        report = summary.report(results, settings.budget)
        if json:
            output.write(report, sys.stdout.buffer)
        else:
            terminal.show(
                report, study, full=full, unit=unit or "tokens", budget_is_set=budget_is_set
            )
    if results.from_cache:
        print(
            f"From the cache: {results.from_cache:,} of {counted(len(analysis.tasks), 'log')}.",
            file=sys.stderr,
        )
    if html:
        print(f"Wrote {html}", file=sys.stderr)


def _logs(paths: tuple[Path, ...], store: str | None, usual_store: str | None) -> list[Path | str]:
    from hotset.logs import discovery
    from hotset.store import is_postgres

    remote = [store] if store and is_postgres(store) else []
    if store and not remote:
        paths += (Path(store.removeprefix("sqlite://")),)
    files = discovery.files_under(paths) if paths else []
    return [*files, *remote] or [*discovery.discover(usual_store)]


def _run(analysis: "Analysis", jobs: int | None, cluster: str | None) -> "Results":
    from rich.console import Console
    from rich.progress import Progress

    from hotset.lab import workers
    from hotset.lab.analysis import READING, REPLAYING

    jobs = jobs or (workers.cores() if analysis.size >= workers.WORTH_A_POOL else 1)
    pool = workers.cluster(cluster) if cluster else workers.local(min(jobs, len(analysis.tasks)))
    errors = Console(stderr=True)
    bars = Progress(console=errors, transient=True, disable=not errors.is_terminal)
    stages = {stage: bars.add_task(stage, total=analysis.size) for stage in (READING, REPLAYING)}
    with pool as executor, bars:
        return analysis.run(executor, lambda stage, size: bars.advance(stages[stage], size))
