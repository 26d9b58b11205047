"""A summary in sentences, the same on the terminal and on the page."""

from collections.abc import Iterator

from hotset.core.jsonio import Json
from hotset.core.tools import file_key
from hotset.lab.summary import OPT

FILES_NAMED = 5


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 else f"${dollars:.4f}"


def title(row: Json) -> str:
    file = row["file"].replace("\\", "/").rpartition("/")[2]
    return f"{file} {row['name']}".strip()


def _change(new: float, old: float) -> str:
    share = new / old - 1 if old else 0
    return f"{abs(share):.1%} {'more' if share > 0 else 'less'}"


def _logged(summary: Json) -> str:
    totals, bill = summary["totals"], summary["bill"]
    if not totals["calls"]:
        return "No usage was logged, so sizes are estimates and there is no bill."
    text = (
        f"{count(totals['calls'], 'call')}: {totals['input']:,} input tokens, "
        f"{totals['cache_read']:,} cache reads, {totals['cache_write']:,} cache writes and "
        f"{totals['output']:,} output."
    )
    if bill["cost"] is not None:
        text += f" {money(bill['cost'])} at list prices."
    if bill["unpriced_calls"]:
        text += (
            f" No price is known for {', '.join(bill['unpriced_models'])}, so only tokens are "
            f"counted for {count(bill['unpriced_calls'], 'call')}."
        )
    return text


def _engine(summary: Json, conversations: int) -> str:
    engine, managed = summary["bill"]["engine"], summary["bill"]["already_managed"]
    if managed == conversations:
        return "This already went through hotset; `hotset stats` shows what that saved."
    if not engine:
        return "Not replayed through the engine; --bill all does that."
    text = f"{_change(engine['tokens'], engine['logged_tokens'])} prompt tokens"
    text = text.replace(" less ", " fewer ")
    if engine["cost"] is not None:
        text = (
            f"{money(engine['cost'])} in place of {money(engine['logged_cost'])} "
            f"({_change(engine['cost'], engine['logged_cost'])}), and {text}"
        )
    text += (
        f", net of {count(engine['rewrites'], 'cache rewrite')} and "
        f"{count(engine['recalls'], 'recall')}."
    )
    if engine["conversations"] < conversations - managed:
        text += (
            f" That is a sample, {engine['conversations']:,} of {conversations:,} conversations; "
            "--bill all replays every one."
        )
    return text


def _floor(summary: Json) -> str:
    table = summary["policies"]
    needs = sorted((row["floor_ratio"], name) for name, row in table.items() if row["floor_ratio"])
    needs = [need for need in needs if need[1] != OPT]
    text = f"First sight always misses, so no hit rate passes {summary['floor_hit_rate']:.1%}."
    if needs:
        (least, best), (most, worst) = needs[0], needs[-1]
        text += (
            f" The optimum gets there with {table[OPT]['floor_budget']:,} tokens on average. "
            f"{best} needs {least:.2f} times that"
        )
        text += (
            f" and {worst} {most:.2f}: the better policy is worth {most / least:.2f}x the window."
            if most > least
            else "."
        )
    return text


def _files(counts: dict[str, int]) -> str:
    worst = list(counts.items())[:FILES_NAMED]
    return ", ".join(f"{file_key(file)} ({times})" for file, times in worst)


def _thrashing(summary: Json) -> str:
    found = summary["thrashing"]
    text = f"None under {found['policy']} at this budget."
    if found["refetched"]:
        text = f"{found['policy']} would fetch these again and again: {_files(found['refetched'])}."
    if found["reread_as_logged"]:
        text += f" Read again unchanged, as logged: {_files(found['reread_as_logged'])}."
    return text


def _prefetch(summary: Json) -> str:
    found = summary["prefetch"]
    if not found["refetches"]:
        return f"Nothing to gain: {found['policy']} fetches nothing again at this budget."
    if not found["foreseeable"]:
        return f"Nothing to gain: no file that {found['policy']} fetches again is named beforehand."
    return (
        f"Bringing a file back when the step before names it would save at most "
        f"{found['foreseeable']:,} of the {found['refetches']:,} refetches of {found['policy']}."
    )


def _distances(summary: Json) -> str:
    limits, reuses = summary["reuse_distances"].values()

    def within(share: float) -> str:
        place = next(n for n in range(len(reuses)) if sum(reuses[: n + 1]) >= share * sum(reuses))
        return f"{limits[place]:,}" if limits[place] else f"more than {limits[-2]:,}"

    text = (
        f"At most {summary['largest_working_set']:,} tokens were needed at once; "
        f"the largest prompt had {summary['largest_prompt']:,}."
    )
    if sum(reuses):
        text += f" Half of all reuse falls within {within(0.5)} tokens, 95% within {within(0.95)}."
    return text


def _kv_cache(summary: Json) -> str:
    found = summary["kv_cache"]
    largest, budget = (
        f"{size['bytes'] / 2**30:.1f} GiB and {size['bus_ms_per_output_token']:.1f} ms"
        for size in (found["largest_prompt"], found["budget"])
    )
    return (
        f"At {found['bytes_per_token'] / 1024:g} KiB a token and {found['bus_gb_per_second']:,g} "
        f"GB/s, the largest prompt takes {largest} of the memory bus for each token written; "
        f"the budget, {budget}."
    )


def findings(summary: Json) -> list[tuple[str, str]]:
    conversations = summary["read"]["conversations"] if "read" in summary else 1
    return [
        ("As logged", _logged(summary)),
        ("With hotset", _engine(summary, conversations)),
        ("Working set", _distances(summary)),
        ("The floor", _floor(summary)),
        ("Thrashing", _thrashing(summary)),
        ("Prefetch", _prefetch(summary)),
        ("KV cache", _kv_cache(summary)),
    ]


def reading(report: Json, most: int) -> Iterator[str]:
    """What was read, and what was not."""
    read = report["read"]
    formats = ", ".join(f"{name} {logs:,}" for name, logs in read["formats"].items())
    files, records = read["skipped_files"], read["skipped_records"]
    yield (
        f"Read {count(read['conversations'], 'conversation')} with {count(report['steps'], 'step')}"
        f" (logs: {formats}). Skipped {count(len(files), 'file')} and "
        f"{count(sum(each['records'] for each in records), 'bad record')}."
    )
    notes = [f"{each['file']}: {count(each['records'], 'bad record')}" for each in records]
    notes = [f"{each['file']} {each['reason']}" for each in files] + notes
    yield from notes[:most]
    if len(notes) > most:
        yield f"... and {len(notes) - most:,} more, which --json lists."
