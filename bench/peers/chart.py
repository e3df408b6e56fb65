"""The comparison as an SVG chart: a panel of bars for each workload, each on a linear scale of its own."""

import re
from typing import Any
from xml.sax.saxutils import escape

from report import Results, Row, rate_text, rows_of, trials_text

# In pixels.
PANEL, NAMES, BARS, LINE, HEAD, MARGIN = 510, 185, 240, 21, 54, 16
COLUMNS = 2

INK, PALE_INK = "#222", "#555"
LOOKS = {
    "ringfeed": 'fill="#0072b2"',
    "peer": 'fill="#e69f00"',
    "limit": f'fill="#eee" stroke="{PALE_INK}" stroke-dasharray="3 2"',
}


def text(x: float, y: float, words: str, look: str = "") -> str:
    legal = re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", words)  # XML has no way to write these
    return f'<text x="{x:.1f}" y="{y:.1f}" {look}>{escape(legal)}</text>'


def bar(row: Row, y: float, scale: float) -> list[str]:
    low, high = NAMES + row.lowest * scale, NAMES + row.highest * scale
    weight = ' font-weight="bold"' if row.role == "ringfeed" else ""
    return [
        text(NAMES - 8, y + 4.5, row.name, f'text-anchor="end"{weight}'),
        f'<rect x="{NAMES}" y="{y - 7.5}" width="{row.rate * scale:.1f}" height="15" {LOOKS[row.role]}/>',
        f'<path d="M{low:.1f},{y - 3}v6m0,-3H{high:.1f}m0,-3v6" fill="none" stroke="{INK}"/>',
        text(high + 6, y + 4.5, rate_text(row.rate), weight),
    ]


def panel(workload: dict[str, Any]) -> list[str]:
    rows = rows_of(workload)
    scale = BARS / (max((row.highest for row in rows), default=0) or 1)
    return [
        text(0, 16, workload["title"], 'font-weight="bold" font-size="12"'),
        text(0, 34, f"{workload['unit']} a second", f'fill="{PALE_INK}"'),
        *(part for number, row in enumerate(rows) for part in bar(row, HEAD + number * LINE, scale)),
    ]


def legend(results: Results) -> list[str]:
    parts = []
    for number, (role, look) in enumerate(LOOKS.items()):
        x = MARGIN + 95 * number
        parts += [f'<rect x="{x}" y="{MARGIN}" width="22" height="13" {look}/>', text(x + 28, MARGIN + 11, role)]
    note = f"Longer is faster. Medians of {trials_text(results)}, with the lowest and highest."
    return [*parts, text(MARGIN + 95 * len(LOOKS), MARGIN + 11, note, f'fill="{PALE_INK}"')]


def svg(results: Results) -> str:
    workloads, parts, top = list(results["workloads"].values()), legend(results), MARGIN + 30
    for first in range(0, len(workloads), COLUMNS):
        side_by_side = workloads[first : first + COLUMNS]
        for column, workload in enumerate(side_by_side):
            parts += [f'<g transform="translate({MARGIN + column * PANEL},{top})">', *panel(workload), "</g>"]
        top += HEAD + LINE * max(len(rows_of(workload)) for workload in side_by_side) + 4
    width = 2 * MARGIN + COLUMNS * PANEL
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        "<title>ringfeed beside its peers</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
