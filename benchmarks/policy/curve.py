"""Draws docs/policy.svg: lost probes against the bill, from their first table in docs/results.md.

python -m benchmarks.policy.curve
"""

import re
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
HEADER = "| | Budget | Lost probes, %"
COLOURS = {"hotset": "#d1440c", "batch_fifo": "#1f5fbf", "CliffCompaction": "#7a3fb0"}
BILLS, MOST_LOST = (0.55, 0.95), 35
LEFT, RIGHT, TOP, BOTTOM = 60, 620, 20, 340


def place(bill, lost):
    across = (bill - BILLS[0]) / (BILLS[1] - BILLS[0])
    return round(LEFT + across * (RIGHT - LEFT)), round(BOTTOM - lost / MOST_LOST * (BOTTOM - TOP))


def text(x, y, words, more=""):
    return f'<text x="{x}" y="{y}" {more}>{words}</text>'


def axes():
    middle = 'text-anchor="middle"'
    for lost in range(0, MOST_LOST + 1, 5):
        y = place(BILLS[0], lost)[1]
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>'
        yield text(LEFT - 8, y + 4, lost, 'text-anchor="end"')
    for bill in (0.6, 0.7, 0.8, 0.9):
        yield text(place(bill, 0)[0], BOTTOM + 18, bill, middle)
    yield text((LEFT + RIGHT) // 2, BOTTOM + 38, "Bill, against no management", middle)
    yield text(-(TOP + BOTTOM) // 2, 18, "Lost probes, %", f'{middle} transform="rotate(-90)"')


def curve(name, points):
    colour = COLOURS[name]
    path = " ".join(f"{x},{y}" for budget, (x, y) in points if budget != "none")
    yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
    for budget, (x, y) in points:
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>'
        if budget == "none":
            yield text(x - 8, y + 4, f"{name}, no budget", f'fill="{colour}" text-anchor="end"')
        else:
            yield text(x + 8, y - 4, f"{name} {budget}", f'fill="{colour}"')


def main():
    table = next(p for p in (DOCS / "results.md").read_text().split("\n\n") if p.startswith(HEADER))
    header, _, *rows = (re.split(r" *\| *", line) for line in table.splitlines())
    curves = defaultdict(list)
    for cells in rows:
        row = dict(zip(header, cells, strict=True))
        point = place(float(row["Bill"]), float(row["Lost probes, %"]))
        curves[cells[1]].append((row["Budget"], point))
    shapes = [*axes(), *(shape for name in curves for shape in curve(name, curves[name]))]
    frame = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 390" font-size="12"'
    frame += ' font-family="sans-serif"'
    body = "\n".join(['<rect width="680" height="390" fill="#fff"/>', *shapes])
    (DOCS / "policy.svg").write_text(f"<svg {frame}>\n{body}\n</svg>\n")


if __name__ == "__main__":
    main()
