"""What was read, and what was not."""

from collections import Counter

from hotset.base.jsonio import Json
from hotset.lab.reports.section import Section
from hotset.lab.words import count

TYPES_NAMED = 8


def _left_out(read: Json) -> list[str]:
    notes = [f"{each['file']} {each['reason']}." for each in read["skipped_files"]]
    for each in read["skipped_records"]:
        if bad := each["records"] - sum(each["unknown"].values()):
            notes.append(f"{each['file']} has {count(bad, 'bad record')}.")
    return notes


def reading(report: Json, most: int) -> Section:
    """It names the `most` first files that were left out, wholly or in part."""
    read = report["read"]
    formats = ", ".join(f"{name} {logs:,}" for name, logs in sorted(read["formats"].items()))
    skipped = sum(each["records"] for each in read["skipped_records"])
    lines = [
        f"{count(read['conversations'], 'conversation')} with {count(report['steps'], 'step')} "
        f"(logs: {formats}). Skipped {count(len(read['skipped_files']), 'file')} and "
        f"{count(skipped, 'record')}."
    ]
    unknown = sum((Counter(each["unknown"]) for each in read["skipped_records"]), Counter[str]())
    if unknown:
        types = [f"{kind} ({times:,})" for kind, times in unknown.most_common(TYPES_NAMED)]
        types += [count(len(unknown) - TYPES_NAMED, "more type")] * (len(unknown) > TYPES_NAMED)
        lines.append(f"Not understood, so any usage in them is missing: {', '.join(types)}.")
    if missing := read["missing_sub_agents"]:
        lines.append(f"The bill lacks {count(missing, 'sub-agent')}, for which no log was given.")
    if unlogged := report["bill"]["unlogged_compactions"]:
        summaries = count(unlogged, "summary", "summaries")
        lines.append(f"The bill lacks {summaries} for compaction, whose usage was not logged.")
    if twice := read["also_in_store"]:
        lines.append(f"Counted once: {count(twice, 'conversation')} that hotset's store has too.")
    notes = _left_out(read)
    lines += notes[:most]
    if len(notes) > most:
        lines.append(f"And {len(notes) - most:,} more, which --json lists.")
    return Section("What was read", paragraphs=lines)
