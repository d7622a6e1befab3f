"""The trials behind two defaults. Each row changes one setting. The loopback columns are one
client that reads a cached file, then a small file beside four downloads that are discarded. The
shaped link carries the small file and four downloads over a veth pair that tbf holds to 1 Gbit/s,
with a 20 ms queue. Stalled memory is the socket's, for a client that stops reading at once.
"""

from functools import partial

from tests.bench.harness.cpu import LOAD_CORE
from tests.bench.harness.link import can_shape, shaped_link
from tests.bench.harness.load import BULK_COLUMNS, measure_load
from tests.bench.harness.scenes import small_beside_bulk, stalled_downloads
from tests.support.files import KIB, MIB

TITLE = "Slice size and unsent bytes"
ORDER = 120
TRIALS = {"offloadd's defaults": {}} | {
    f"{key} = {value}": {key: value}
    for key, choices in {
        "sendfile_max_chunk": ["64k", "128k", "512k", "2m"],
        "tcp_notsent_lowat": ["off", "16k", "128k", "1m"],
    }.items()
    for value in choices
}
LOOPBACK_COLUMNS = BULK_COLUMNS | {
    "bulk_mb_per_s": "Discarded MB/s",
    "first_byte_p99_us": "First byte p99 µs",
    "socket_kib": "Stalled KiB",
}


def on_loopback(bench, settings, seconds):
    with bench.scope():
        daemon = bench.daemon(**settings)
        port = bench.app(daemon, LOAD_CORE).port
        alone = measure_load([daemon], port, "/large", seconds=seconds)
        mixed = small_beside_bulk(daemon, port, seconds, discard=True)
        stalled = stalled_downloads(daemon, port, 20)
    return alone | {
        "bulk_mb_per_s": mixed["mb_per_s"],
        "first_byte_p99_us": mixed["first_byte_p99_us"],
        "socket_kib": stalled["socket_kib"],
    }


def on_link(bench, settings, seconds, server_end, client_end):
    with bench.scope():
        daemon = bench.daemon(**settings)
        app = bench.app(daemon, LOAD_CORE, **server_end)
        return small_beside_bulk(daemon, app.port, seconds, **client_end)


def sweep(bench, measure, *arguments):
    trials = {name: partial(measure, bench, TRIALS[name], *arguments) for name in TRIALS}
    return bench.interleave(trials, rounds=bench.pick(3, 1))


def run(bench, report):
    bench.file("small", 4 * KIB)
    bench.file("large", 256 * MIB)
    samples = sweep(bench, on_loopback, bench.pick(0.6, 0.3))
    report.table("Loopback", samples, LOOPBACK_COLUMNS, chart="cpu_per_gib")
    if not can_shape():
        report.note("The shaped link was left out: making a network namespace needs root.")
        return
    samples = sweep(bench, on_link, bench.pick(1, 0.4), *shaped_link(bench, "1gbit"))
    columns = BULK_COLUMNS | {"first_byte_p50_us": "First byte p50 µs"}
    report.table("Shaped link", samples, columns, chart="cpu_per_gib")
