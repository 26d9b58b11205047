"""Large stores, made by the real engine from the demo's generated stories."""

import time
from itertools import islice

from hotset import Window
from hotset.demo import story

TOOLS = [{"name": "Read", "input_schema": {"type": "object"}}]
MARK = {"cache_control": {"type": "ephemeral"}}
REKEYED = """CAST(replace(replace(CAST(data AS TEXT), key, key || ?2),
    coalesce(parent, ''), coalesce(parent, '') || ?2) AS BLOB)"""


def play(store, name, steps, *, seed=0, calls=1, lines=None, budget=60_000, at=None):
    """`calls` tool calls in each step, whose results are cut to `lines`."""
    window = Window(budget, store=store, conversation=name, clock=lambda: at or time.time())
    moves = story.coding(seed)
    history = [{"role": "user", "content": f"{name}: {next(moves).output}"}]
    moves = (move for move in moves if move.tool)
    for step in range(steps):
        window.pack({"model": "claude-sonnet-4-6", "tools": TOOLS, "messages": history} | MARK)
        made = {f"toolu_{step}_{n}": move for n, move in enumerate(islice(moves, calls))}
        said = [
            {"type": "tool_use", "id": id, "name": move.tool, "input": move.arguments}
            for id, move in made.items()
        ]
        heard = [
            {"type": "tool_result", "tool_use_id": id, "content": _cut(move.output, lines)}
            for id, move in made.items()
        ]
        window.observe({"role": "assistant", "content": said, "usage": {}})
        history += [{"role": "assistant", "content": said}, {"role": "user", "content": heard}]
    window.close()


def _cut(text, lines):
    return "\n".join(text.split("\n")[:lines])


def multiply(store, name, copies):
    """Conversations that are this one over again under other names, which is quicker to make."""
    renamed = {"key", "parent", "record", "anchor", "conversation", "title"}
    with store.transaction(write=True) as sql:
        for table in ("records", "blocks", "ledger", "conversations"):
            columns = [row[1] for row in sql.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(f"{c} || ?2" if c in renamed else c for c in columns)
            values = values.replace("data", REKEYED) if table == "records" else values
            query = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE conversation = ?1"
            sql.executemany(query, [(name, f"-{number}") for number in range(copies)])
