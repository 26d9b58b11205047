"""`hotset analyze`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from hotset.errors import HotsetError

Flag = Annotated[bool, Parameter(negative="")]
Names = Annotated[list[str] | None, Parameter(negative="")]


def command(
    *paths: Path,
    budget: int | None = None,
    json: Flag = False,
    html: Path | None = None,
    policy: Names = None,
    unit: Literal["tokens", "seconds", "dollars"] = "tokens",
    bill: Literal["sample", "all", "none"] = "sample",
    shape: str = "80x8x128x2",
    bus: float = 3350,
    format: str = "",
    store: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> None:
    """Show what your agent's context policy costs, against the best possible one.

    Reads claude-code, codex, opencode, gemini-cli, pi, openai-chat, otel, atif, harbor-viewer,
    swe-agent, mini-swe-agent, openhands-output, tau-bench and tau2-bench logs, and hotset's own
    store. It needs no key and sends nothing anywhere.

    Parameters
    ----------
    paths
        Log files or folders. With none, the places where those agents keep their logs.
    budget
        The size of prompt to judge, in tokens. By default the proxy's, or 100000.
    json
        Print every figure, for each conversation and in total.
    html
        Also write a page with plots to this file.
    policy
        Compare only this policy; repeat for more. Add +pin to a name to pin its anchors.
    unit
        What the average cost of an access is shown in.
    bill
        Which logs go through the real engine. A sample is all of them up to 4 MB.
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
    from rich.console import Console
    from rich.progress import Progress

    from hotset.lab import workers
    from hotset.lab.analysis import Analysis
    from hotset.lab.reports import page, stream, terminal
    from hotset.lab.study import Shape, Study, planning_only
    from hotset.logs import discovery
    from hotset.logs.readers import FORMATS
    from hotset.settings import load_settings
    from hotset.store import is_postgres

    if format and format not in FORMATS:
        raise HotsetError(f"--format must be one of {', '.join(FORMATS)}.")
    if jobs is not None and jobs < 1:
        raise HotsetError("--jobs must be 1 or more.")
    if html:
        page.check_target(html)
    settings = load_settings(budget=budget)
    study = Study(planning_only(settings), tuple(policy or ()), bool(html), Shape.parse(shape, bus))
    output = stream.JsonStream(sys.stdout.buffer) if json else None
    remote = [store] if store and is_postgres(store) else []
    paths += (Path(store.removeprefix("sqlite://")),) if store and not remote else ()
    files = discovery.files_under(paths) if paths else []
    analysis = Analysis(
        [*files, *remote] or discovery.discover(settings.store),
        study,
        format=format,
        billing=bill,
        keep=page.CONVERSATIONS_SHOWN if html else 0 if json else terminal.CONVERSATIONS_SHOWN,
        each=output.add if output else None,
    )
    jobs = jobs or (workers.cores() if analysis.size >= workers.WORTH_A_POOL else 1)
    errors = Console(stderr=True)
    # A bar would be drawn through JSON that is going to the same terminal.
    hidden = not errors.is_terminal or (json and sys.stdout.isatty())
    bar = Progress(console=errors, transient=True, redirect_stdout=False, disable=hidden)
    with (
        workers.cluster(cluster)
        if cluster
        else workers.local(min(jobs, len(analysis.tasks))) as pool,
        bar,
    ):
        task = bar.add_task("Replaying", total=analysis.size)
        report = analysis.run(pool, lambda size: bar.advance(task, size))
    if html:
        page.write(report, html)
        print(f"Wrote {html}", file=sys.stderr)
    if output:
        output.finish(report)
    else:
        terminal.show(report, unit)
