"""hotset run"""

import asyncio
from dataclasses import fields
from typing import Annotated

from cyclopts import App, Parameter

from hotset.base.settings import load_settings
from hotset.cli._options import UNSET, Managing

_VALUED = [f"--{field.name}" for field in fields(Managing) if field.type != bool | None]
_SUMMARY = "Run claude, codex, opencode or gemini through hotset."

# Every word after the client's name is the client's, `--help` and `--` too. No word can be a NUL.
command = App(help=_SUMMARY, help_flags=[], version_flags=[], end_of_options_delimiter="\0")


@command.default
def _split(*words: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    named = 0
    while named < len(words) and words[named].startswith("-"):
        named += 2 if words[named] in _VALUED else 1

    def launch(client: str, /, *, managing: Managing = UNSET) -> None:
        """Run a client through hotset, with none of its files changed.

        It uses the service, if that is running with the same settings, or else a proxy of its own.
        A base URL in the client's own config is followed, in place of any --upstream.

        Parameters
        ----------
        client
            claude, codex, opencode or gemini. Every word after it is the client's.
        """
        from msgspec.structs import replace

        from hotset.base.running import LOOPBACK
        from hotset.launch.child import exit_as
        from hotset.launch.runner import run
        from hotset.proxy.tuning import tune_process

        # Those of `hotset proxy` do not apply: the client's own config says where its key goes.
        settings = replace(
            load_settings(**vars(managing)),
            host=LOOPBACK,
            port=0,
            token=None,
            tenants=(),
            notice_seconds=0,
            upstream=managing.upstream,
        )
        tune_process()
        exit_as(asyncio.run(run(client, words[named + 1 :], settings)))

    usage = "Usage: hotset run [OPTIONS] CLIENT [CLIENT'S ARGUMENTS]"
    ours = App(name="hotset run", usage=usage, default_command=launch, version_flags=[])
    ours(words[: named + 1] or ["--help"])
