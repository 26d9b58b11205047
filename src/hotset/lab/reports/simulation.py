"""A key-trace simulation on a terminal."""

from collections.abc import Sequence

from hotset.base.jsonio import Json
from hotset.lab.reports.terminal import plain_console, plain_table
from hotset.lab.trace import Trace
from hotset.lab.words import printable


def show(trace: Trace, rows: Sequence[Json]) -> None:
    console, accesses = plain_console(), len(trace.keys)
    console.print(
        f"{accesses:,} accesses to {trace.compulsory:,} keys. First sight always misses, so no "
        f"hit rate passes {1 - trace.compulsory / accesses:.2%}.\n"
    )
    floors = ["Floor at"] * ("floor_size" in rows[0])
    table = plain_table("Policy", "Size", "Hits", "Misses", "Hit rate", *floors)
    notes = []
    for row in sorted(rows, key=lambda row: (row["size"], row["misses"])):
        cells = [f"{row[name]:,}" for name in ("size", "hits", "misses")]
        cells.append(f"{row['hits'] / accesses:.2%}")
        cells += [f"{row['floor_size']:,}" if row["floor_size"] else "never" for _ in floors]
        table.add_row(row["policy"], *cells)
        where = f"{row['policy']} at {row['size']:,}"
        if "fewest_misses" in row:
            notes.append(f"{where} has from {row['fewest_misses']:,} to {row['misses']:,} misses.")
        if "resident" in row:
            resident, evicted = ", ".join(row["resident"]), ", ".join(row["evicted"])
            notes.append(printable(f"{where} leaves [{resident}] and evicts [{evicted}]."))
    console.print(table)
    for note in notes:
        console.print(note)
