"""Sums up a test run. Usage: tally.py REPORTS_DIRECTORY STEP=EXIT_STATUS..."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def verdict(case: ElementTree.Element) -> str:
    # ctest writes "notrun" for a test whose program is missing.
    broken = case.get("status") in ("fail", "notrun")
    if broken or case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def count_step(report: Path, exit_status: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    if report.exists():
        counts.update(verdict(case) for case in ElementTree.parse(report).iter("testcase"))
    # A failed build or a crashed runner leaves no failing case behind.
    if exit_status != 0 and not counts["failed"]:
        counts["failed"] = 1
    return counts


def main(reports: Path, steps: list[str]) -> int:
    total: Counter[str] = Counter()
    for step in steps:
        name, _, exit_status = step.partition("=")
        counts = count_step(reports / f"{name}.xml", int(exit_status))
        if counts:
            print(f"{name:<20}", "  ".join(f"{kind}: {n}" for kind, n in sorted(counts.items())))
        total += counts
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
