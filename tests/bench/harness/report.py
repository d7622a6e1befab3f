"""A benchmark's findings: tables of medians, and comparisons with their targets."""

import inspect
import math
from dataclasses import dataclass
from statistics import median

VERDICT_HEADINGS = ["Measure", "Result", "Spread", "Target", "Verdict"]


def figure(value):
    """Three significant digits, and no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    decimals = 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{min(max(decimals, 0), 4)}f}"


def values(samples, contender, key):
    """One figure of one contender, round by round."""
    return [sample[key] for sample in samples[contender]]


def ratios(ours, theirs):
    return [a / b if b else math.inf if a else 1.0 for a, b in zip(ours, theirs, strict=True)]


def aligned(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "".join(f"  {line}\n" for line in lines)


@dataclass
class Table:
    caption: str
    samples: dict
    columns: dict
    chart: str | None

    def _cell(self, contender, key):
        if key not in self.samples[contender][0]:
            return ""
        return figure(median(values(self.samples, contender, key)))

    def rows(self):
        body = [[name, *(self._cell(name, key) for key in self.columns)] for name in self.samples]
        return [[self.caption, *self.columns.values()], *body]


class Report:
    def __init__(self, name, title, method):
        self.name, self.title, self.method = name, title, inspect.cleandoc(method)
        self.tables = []
        self.verdicts = []
        self.notes = []

    def table(self, caption, samples, columns, chart=None):
        """Medians of Bench.interleave()'s samples. `columns` is {key: heading}.

        `chart` is the key to draw as bars. A contender may lack a column.
        """
        self.tables.append(Table(caption, samples, columns, chart))

    def compare(self, measure, samples, key, ours, peer, **target):
        """The ratio of two contenders, taken within each round. `target` is as for check()."""
        found = ratios(values(samples, ours, key), values(samples, peer, key))
        self.check(f"{measure}, against {peer}", found, "×", **target)

    def check(self, measure, found, unit, *, at_most=None, at_least=None, better=None):
        """Judges the median of one value a round. `unit` follows the number: "%", " KiB".

        A ratio with no target says instead whether "lower" or "higher" is `better`.
        """
        middle = median(found)
        if at_most is not None:
            target, verdict = f"≤ {at_most:g}{unit}", "met" if middle <= at_most else "MISSED"
        elif at_least is not None:
            target, verdict = f"≥ {at_least:g}{unit}", "met" if middle >= at_least else "MISSED"
        elif min(found) <= 1 <= max(found):
            target, verdict = "", "level"
        else:
            ahead = {"lower": middle < 1, "higher": middle > 1}[better]
            target, verdict = "", "ahead" if ahead else "BEHIND"
        spread = f"{figure(min(found))} to {figure(max(found))}" if len(found) > 1 else ""
        self.verdicts.append([measure, figure(middle) + unit, spread, target, verdict])

    def note(self, text):
        """A sentence about this run, such as a part that could not be measured here."""
        self.notes.append(text)

    def text(self):
        parts = [aligned(table.rows()) for table in self.tables]
        if self.verdicts:
            parts.append(aligned([VERDICT_HEADINGS, *self.verdicts]))
        return "\n".join(parts + [f"  {note}\n" for note in self.notes])
