"""Claude Code hooks, for use without the proxy.

Claude Code starts `python -m hotset.hooks` after every command, so that path imports next to
nothing until there is work to do.
"""

DEFAULT_LIMIT = 12_000
"""Characters in a result that is left whole."""
