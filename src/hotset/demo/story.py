"""What the simulated model does, and what its tools answer. The same seed gives the same story."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, cycle
from random import Random

from hotset.base.jsonio import Json

NOUNS = ("invoice", "refund", "ledger", "coupon", "tax", "cart", "payout", "receipt", "order")
APPS = ("shop", "admin", "billing", "reports", "export", "partners")
PARTS = ("models", "service", "rules", "api")
VERBS = ("load", "round", "apply", "check", "merge", "settle", "split", "convert")
TASKS = (
    "Fix the rounding of totals in the {} service, and get the tests to pass.",
    "Now make {} amounts use the customer's currency.",
    "The {} tests are flaky. Find out why, and fix it.",
    "Add an audit entry whenever the {} total changes.",
)


@dataclass(frozen=True)
class Move:
    """One reply. With no tool it ends the turn, and `output` is what the user types next."""

    text: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    output: str = ""
    quotes: str = ""
    """A line that the model must be able to see before it can make this move."""


def source(path: str, functions: int) -> list[str]:
    random = Random(path)
    noun, lines = path.split("/")[1], [f'"""{path}"""', "", "from decimal import Decimal", ""]
    for number in range(functions):
        other, verb = random.choice(NOUNS), random.choice(VERBS)
        name, rate = f"{verb}_{noun}_{other}_{number}", random.randrange(1000, 9999)
        lines += [
            f"def {name}({noun}, {other}_id: int) -> Decimal:",
            f'    """{verb.title()} the {other} lines of one {noun}, under rule {rate}."""',
            f"    rows = {noun}.lines.filter({other}_id={other}_id, rule={rate})",
            f"    total_{number} = sum(row.amount * Decimal('0.{rate}') for row in rows)",
            f"    return round(total_{number}, 2) + {noun}.offset_{rate}",
            "",
        ]
    return lines


def _read(path: str, lines: list[str], text: str = "") -> Move:
    listing = "\n".join(f"{number:>5}\t{line}" for number, line in enumerate(lines, 1))
    return Move(text, "Read", {"file_path": path}, listing)


def _search(word: str, files: dict[str, list[str]]) -> Move:
    hits = [
        f"{path}:{number}:{line}"
        for path, lines in list(files.items())[-6:]
        for number, line in enumerate(lines, 1)
        if line.startswith(f"def {word}")
    ]
    return Move("", "Grep", {"pattern": f"def {word}_"}, "\n".join(hits[-40:]) or "No matches.")


def _edit(random: Random, path: str, lines: list[str]) -> Move:
    old = random.choice([line for line in lines if line.startswith("    return")])
    new = old.replace("round(", "round_half_even(")
    arguments = {"file_path": path, "old": old, "new": new}
    return Move("That rounds half up, which is the cause.", "Edit", arguments, "Edited.", old)


def _test(random: Random, noun: str, failures: int) -> Move:
    cases = range(random.randrange(30, 90))
    lines = [
        f"tests/test_{noun}.py::test_{random.choice(VERBS)}[{random.randrange(10**5)}] "
        + ("FAILED" if case < failures else "PASSED")
        for case in cases
    ]
    lines.append(f"{failures} failed, {len(cases) - failures} passed")
    return Move("", "Bash", {"command": f"pytest -v tests/test_{noun}.py"}, "\n".join(lines))


def coding(seed: int) -> Iterator[Move]:
    """Endless tasks: look around, edit, test. Now and then it needs an old file or log."""
    random, files, runs = Random(seed), dict[str, list[str]](), list[Move]()
    yield Move(output=TASKS[seed % len(TASKS)].format(NOUNS[seed % len(NOUNS)]))
    for task in count(seed):
        noun = NOUNS[task % len(NOUNS)]
        folder = f"{APPS[task // len(NOUNS) % len(APPS)]}/{noun}"
        paths = [f"{folder}/{part}.py" for part in random.sample(PARTS, random.randint(2, 4))]
        for path, verb in zip(paths, random.sample(VERBS, len(paths)), strict=True):
            files[path] = source(path, Random(path).randrange(8, 28))
            yield _read(path, files[path], f"I will start with {path}." * (path == paths[0]))
            if random.random() < 0.4:
                yield _search(verb, files)
        for failures in reversed(range(random.randint(2, 4))):
            path = random.choice(list(files) if random.random() < 0.1 else paths)
            yield _edit(random, path, files[path])
            runs.append(_test(random, noun, failures))
            yield runs[-1]
        following = TASKS[(task + 1) % len(TASKS)].format(NOUNS[(task + 1) % len(NOUNS)])
        said, line = f"The {noun} tests pass now.", ""
        if task % 3 == 2:
            line = runs[len(runs) // 3].output.split("\n")[15]
            said += f" For comparison, an earlier run had: {line}"
        yield Move(said, output=following, quotes=line)


def thrashing() -> Iterator[Move]:
    """Work that needs more at once than the budget holds, on which hotset loses."""
    yield Move(output="Cross-check the rules of all nine services against each other.")
    for noun in cycle(NOUNS):
        yield _read(f"shop/{noun}/rules.py", source(f"shop/{noun}/rules.py", 90))
