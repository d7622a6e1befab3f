"""One client fetches a 4 KiB file, with half a millisecond between requests, while four others
download a cached 256 MiB file. The time runs from the connect to the first byte. The four either
read what they get, which makes them the limit, or discard it in the kernel, which moves the limit
to the server. offloadd or nginx has a core to itself. The app runs on the clients' core, and its
part counts in offloadd's times; nginx serves the files with no app. Its number is its
`sendfile_max_chunk`, and its best is the row with the lowest p99. One row also has
`listen ... sndbuf=128k`, which suits loopback.
"""

from functools import partial
from statistics import median

from tests.bench.harness.cpu import LOAD_CORE
from tests.bench.harness.report import values
from tests.bench.harness.scenes import small_beside_bulk
from tests.support.files import KIB, MIB

TITLE = "A small file beside bulk downloads"
ORDER = 50
P99 = "first_byte_p99_us"
USUAL, BEST = "nginx 1m", "nginx at its best"
COLUMNS = {
    "first_byte_p50_us": "First byte p50 µs",
    P99: "First byte p99 µs",
    "mb_per_s": "Bulk MB/s",
}


def judge(report, case, samples):
    peers = [name for name in samples if name != "offloadd"]
    best = min(peers, key=lambda name: median(values(samples, name, P99)))
    samples = samples | {BEST: samples[best]}
    for peer, most in {USUAL: 0.5, BEST: 1}.items():
        report.compare(f"First byte p99, {case}", samples, P99, "offloadd", peer, at_most=most)
        measure = f"Bulk throughput, {case}"
        report.compare(measure, samples, "mb_per_s", "offloadd", peer, at_least=0.95)


def run(bench, report):
    bench.file("small", 4 * KIB)
    bench.file("large", 256 * MIB)
    daemon = bench.daemon()
    contenders = {"offloadd": (daemon, bench.app(daemon, LOAD_CORE).port)}
    for size in ("1m", "256k", "64k"):
        nginx = bench.nginx(f"sendfile_max_chunk {size};")
        contenders[f"nginx {size}"] = (nginx, nginx.port)
    capped = bench.nginx("sendfile_max_chunk 256k;", listen="sndbuf=128k")
    contenders["nginx 256k, sndbuf=128k"] = (capped, capped.port)

    for case, discard in {"clients read": False, "clients discard": True}.items():
        samples = bench.interleave(
            {
                name: partial(small_beside_bulk, server, port, bench.pick(1, 0.3), discard)
                for name, (server, port) in contenders.items()
            }
        )
        report.table(f"Bulk {case}", samples, COLUMNS, chart=P99)
        judge(report, case, samples)
