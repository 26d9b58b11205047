"""hotset run"""

import asyncio
from typing import Annotated

from cyclopts import App, Parameter

from hotset.settings import load_settings

_VALUED = ("--budget", "--store", "--policy", "--upstream")
_SUMMARY = "Run claude, codex or opencode through a proxy of its own."

# Every word after the client's name is the client's, `--help` and `--` too. No word can be a NUL.
command = App(help=_SUMMARY, help_flags=[], version_flags=[], end_of_options_delimiter="\0")


@command.default
def _split(*words: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    named = 0
    while named < len(words) and words[named].startswith("-"):
        named += 2 if words[named] in _VALUED else 1

    def launch(
        client: str,
        /,
        *,
        budget: int | None = None,
        store: str | None = None,
        policy: str | None = None,
        watch: bool | None = None,
        keep_thinking: bool | None = None,
        upstream: str | None = None,
    ) -> None:
        """Run a client through a proxy of its own, with none of its files changed.

        Parameters
        ----------
        client
            claude, codex or opencode. Every word after it is the client's.
        budget
            Tokens in a prompt. By default 100,000, or 60% of a smaller window.
        store
            A path or URL. By default a SQLite file in your data folder.
        policy
            The ranking policy.
        watch
            Change nothing, and report what would have been saved.
        keep_thinking
            Never rewrite where that costs a thinking block, even to hold the budget.
        upstream
            In place of the vendor, for a Claude Code or Codex with no base URL of its own.
        """
        from msgspec.structs import replace

        from hotset.launch.child import exit_as
        from hotset.launch.plan import LOOPBACK
        from hotset.launch.runner import run

        settings = load_settings(
            budget=budget,
            store=store,
            policy=policy,
            watch=watch,
            keep_thinking=keep_thinking,
            upstream=upstream,
        )
        # Those of `hotset proxy` do not apply: the client's own config says where its key goes.
        settings = replace(
            settings,
            host=LOOPBACK,
            port=0,
            token=None,
            tenants=(),
            notice_seconds=0,
            upstream=upstream,
        )
        exit_as(asyncio.run(run(client, words[named + 1 :], settings)))

    usage = "Usage: hotset run [OPTIONS] CLIENT [CLIENT'S ARGUMENTS]"
    ours = App(name="hotset run", usage=usage, default_command=launch, version_flags=[])
    ours(words[: named + 1] or ["--help"])
