"""Draws docs/policy.svg from the first table of results in docs/policy.md.

python -m benchmarks.policy.curve
"""

import re
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| (\w+) \| (\w+) \| (\d+) \| \d+ \| [\d.]+ \| ([\d.]+) \|", re.M)
COLOURS = {
    "hotset": "#d1440c",
    "foresight": "#2a7f3f",
    "batch_fifo": "#1f5fbf",
    "batch_clear": "#7a3fb0",
}
BILLS, MOST_MISSES = (0.55, 1.0), 160
LEFT, RIGHT, TOP, BOTTOM = 60, 620, 20, 340


def place(bill, misses):
    across = (bill - BILLS[0]) / (BILLS[1] - BILLS[0])
    return round(LEFT + across * (RIGHT - LEFT)), round(
        BOTTOM - misses / MOST_MISSES * (BOTTOM - TOP)
    )


def text(x, y, words, more=""):
    return f'<text x="{x}" y="{y}" {more}>{words}</text>'


def axes():
    for misses in range(0, MOST_MISSES + 1, 40):
        y = place(BILLS[0], misses)[1]
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>'
        yield text(LEFT - 8, y + 4, misses, 'text-anchor="end"')
    for bill in (0.6, 0.7, 0.8, 0.9, 1.0):
        yield text(place(bill, 0)[0], BOTTOM + 18, bill, 'text-anchor="middle"')
    yield text(
        (LEFT + RIGHT) // 2, BOTTOM + 38, "Bill, against no management", 'text-anchor="middle"'
    )
    yield text(-(TOP + BOTTOM) // 2, 18, "Misses", 'text-anchor="middle" transform="rotate(-90)"')


def curve(name, points):
    colour = COLOURS.get(name, "#555")
    path = " ".join(f"{x},{y}" for _, (x, y) in points)
    yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
    for index, (budget, (x, y)) in enumerate(points):
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>'
        # Points that lie together share one label.
        apart = abs(points[0][1][1] - points[-1][1][1]) > 10
        label = (budget if index else f"{name} {budget}") if apart else "" if index else name
        yield text(x + 6, y - 7, label, f'fill="{colour}"')


def main():
    table = next(
        part for part in (DOCS / "policy.md").read_text().split("\n\n") if ROW.search(part)
    )
    curves = defaultdict(list)
    for name, budget, misses, bill in ROW.findall(table):
        if float(bill) <= BILLS[1]:
            curves[name].append((budget, place(float(bill), int(misses))))
    shapes = [*axes(), *(shape for name in curves for shape in curve(name, curves[name]))]
    frame = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 390" font-size="12"'
    frame += ' font-family="sans-serif"'
    body = "\n".join(['<rect width="680" height="390" fill="#fff"/>', *shapes])
    (DOCS / "policy.svg").write_text(f"<svg {frame}>\n{body}\n</svg>\n")


if __name__ == "__main__":
    main()
