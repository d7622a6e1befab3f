"""Draws tables as SVG bar charts: a bar for each median, a line for its spread."""

from html import escape
from statistics import median

from tests.bench.harness.report import figure, values

ROW = 22
MARGIN = 12
CHARACTER = 7
BAR_SPAN = 360
VALUE_SPAN = 70
OURS, THEIRS, INK = "#1f6feb", "#afb8c1", "#24292f"


def _text(x, y, content, attributes=""):
    return f'<text x="{x:.0f}" y="{y + 15}"{attributes}>{escape(content)}</text>'


def _bar(name, found, left, y, scale):
    low, middle, high = (left + max(pick(found), 0) * scale for pick in (min, median, max))
    colour = OURS if "offload" in name else THEIRS
    return [
        _text(left - 8, y, name, ' text-anchor="end"'),
        f'<rect x="{left}" y="{y + 3}" width="{middle - left:.1f}" height="16" fill="{colour}"/>',
        f'<path d="M{low:.1f} {y + 11}H{high:.1f}" stroke="{INK}"/>',
        _text(high + 6, y, figure(median(found))),
    ]


def draw(tables):
    """One panel for each table, each on its own scale from zero."""
    left = 2 * MARGIN + CHARACTER * max(len(name) for table in tables for name in table.samples)
    width = left + BAR_SPAN + VALUE_SPAN
    shapes = []
    y = MARGIN
    for table in tables:
        heading = f"{table.caption}: {table.columns[table.chart]}"
        width = max(width, 2 * MARGIN + (CHARACTER + 1) * len(heading))
        shapes.append(_text(MARGIN, y, heading, ' font-weight="bold"'))
        bars = {
            name: values(table.samples, name, table.chart)
            for name, rounds in table.samples.items()
            if table.chart in rounds[0]
        }
        scale = BAR_SPAN / (max(map(max, bars.values())) or 1)
        for name, found in bars.items():
            y += ROW
            shapes += _bar(name, found, left, y, scale)
        y += ROW + MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([opening, background, *shapes, "</svg>\n"])
