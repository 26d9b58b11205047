"""The command line. Each public module here is one command, held in its name `command`."""

import sys


def main(argv: list[str] | None = None) -> None:
    words = sys.argv[1:] if argv is None else argv
    # A client runs this one after every reply, and the parser's import alone would be felt.
    if words == ["statusline"] or (words[:2] == ["statusline", "--beside"] and len(words) == 3):
        from hotset.statusline import show

        return show(*words[2:])
    from hotset.cli._app import dispatch

    dispatch(words)
