"""hotset statusline"""

from hotset.statusline import show


def command(*, beside: str | None = None) -> None:
    """Print one line on the conversation that Claude Code names on standard input.

    `hotset run claude` sets this up by itself.

    Parameters
    ----------
    beside
        A status line command of your own, whose output comes first.
    """
    show(beside)
