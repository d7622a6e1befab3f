"""How long `offload_send()` blocks a C app, beside a bare round trip: a 300-byte packet with a
socket and a file attached, and a reply. In both, the caller runs on one core and the receiver on
another, and calls are a millisecond apart, so the receiver has to be woken.
"""

import json
from functools import partial

from tests.bench.harness.cpu import LOAD_CORE
from tests.bench.harness.load import Load, run_load
from tests.bench.harness.scenes import STALLED
from tests.support.files import GIB, KIB, MIB
from tests.support.http import fetch

TITLE = "Time the worker is held"
ORDER = 20
PAUSE_US = 1000
BARE = "a bare round trip"


def held_by(app):
    return json.loads(fetch(app.port, "/-/held").body)


def fast_clients(app, path, count):
    run_load(app.port, path, requests=count, pause_us=PAUSE_US)
    return held_by(app)


def stalled_clients(app, path, count):
    with Load(app.port, path, clients=count, arrival_us=PAUSE_US, **STALLED) as load:
        load.wait_started()
        return held_by(app)


def run(bench, report):
    for name, size in {"small": 4 * KIB, "medium": MIB, "large": GIB}.items():
        bench.file(name, size)
    app = bench.app(bench.daemon(), LOAD_CORE)
    count = bench.pick(600, 200)
    ours = {
        "4 KiB, fast client": partial(fast_clients, app, "/small", count),
        "1 MiB, fast client": partial(fast_clients, app, "/medium", count),
        "1 GiB, stalled client": partial(stalled_clients, app, "/large", count),
    }
    fast_clients(app, "/small", 10)
    samples = bench.interleave(
        {f"offloadd, {case}": measure for case, measure in ours.items()}
        | {BARE: partial(bench.round_trip, PAUSE_US, count)}
    )
    report.table("One call", samples, {"p50_us": "p50 µs", "p99_us": "p99 µs"}, chart="p50_us")
    for case in ours:
        for rank, most in {"p50": 1.5, "p99": 3}.items():
            measure = f"Held {rank}, {case}"
            report.compare(measure, samples, f"{rank}_us", f"offloadd, {case}", BARE, at_most=most)
