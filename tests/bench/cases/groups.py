"""All connections belong to one group with a `group_rate` of 50 MB/s, and download for three
seconds. offloadd runs on every core, so the group spans its loops. Shares are the bytes that a
connection got, as a percentage of an even split.
"""

from functools import partial

from tests.bench.harness.cpu import ALL_CORES
from tests.bench.harness.load import measure_load
from tests.bench.harness.peers import clients_label
from tests.bench.harness.report import values
from tests.support.files import MIB

TITLE = "Bandwidth by group"
ORDER = 80
RATE = 50_000_000
COLUMNS = {
    "mb_per_s": "Total MB/s",
    "error": "Error, %",
    "least": "Smallest share, %",
    "most": "Largest share, %",
}


def measure(bench, clients):
    with bench.scope():
        daemon = bench.daemon(ALL_CORES)
        app = bench.app(daemon, group_rate=RATE)
        found = measure_load(
            [daemon], app.port, "/large", clients=clients, seconds=bench.pick(3, 1)
        )
    even = found["bytes"] / clients
    return found | {
        "error": 100 * abs(found["bytes"] / found["seconds"] / RATE - 1),
        "least": 100 * found["client_bytes_min"] / even,
        "most": 100 * found["client_bytes_max"] / even,
    }


def run(bench, report):
    bench.file("large", 256 * MIB)
    cases = {f"offloadd, {clients_label(count)}": count for count in (1, 8, 100)}
    samples = bench.interleave(
        {name: partial(measure, bench, count) for name, count in cases.items()},
        rounds=bench.pick(2, 1),
    )
    report.table("One group", samples, COLUMNS, chart="mb_per_s")
    for name, count in cases.items():
        errors = values(samples, name, "error")
        report.check(f"Error of a group's total, {clients_label(count)}", errors, "%", at_most=3)
