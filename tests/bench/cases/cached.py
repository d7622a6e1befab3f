"""Clients download a 256 MiB file from the page cache, over and over. nginx runs three
times: with `sendfile_max_chunk 1m`; with `listen ... sndbuf=128k` as well, which suits loopback but
would throttle distant clients; and as an operator sets it up for large cold files (`directio 8m`),
which reads this file from disk although it is cached. offloadd's CPU includes the app's.
"""

from functools import partial

from tests.bench.harness.load import BULK_COLUMNS, measure_load, run_load
from tests.bench.harness.peers import NGINX_DIRECTIO, NGINX_SENDFILE, clients_label
from tests.support.files import MIB

TITLE = "A cached large file"
ORDER = 10
SIZE = 256 * MIB
CAPPED = "nginx with sndbuf=128k"


def run(bench, report):
    bench.file("large", SIZE)
    daemon = bench.daemon()
    contenders = {
        "offloadd": [bench.app(daemon), daemon],
        "nginx sendfile": [bench.nginx(NGINX_SENDFILE)],
        CAPPED: [bench.nginx(NGINX_SENDFILE, listen="sndbuf=128k")],
        "a bare sendfile loop": [bench.bare_sendfile()],
        "nginx directio": [bench.nginx(NGINX_DIRECTIO)],
    }
    for servers in contenders.values():
        run_load(servers[0].port, "/large", requests=1, size=SIZE, check="all")

    for clients in (1, 50):
        load = {"clients": clients, "seconds": bench.pick(1, 0.3), "size": SIZE}
        samples = bench.interleave(
            {
                name: partial(measure_load, servers, servers[0].port, "/large", **load)
                for name, servers in contenders.items()
            }
        )
        label = clients_label(clients)
        report.table(label, samples, BULK_COLUMNS, chart="cpu_per_gib")
        for measure, key, peer, target in [
            ("CPU per GiB", "cpu_per_gib", "nginx sendfile", {"at_most": 0.9}),
            ("CPU per GiB", "cpu_per_gib", "a bare sendfile loop", {"at_most": 1.1}),
            ("CPU per GiB", "cpu_per_gib", "nginx directio", {"at_most": 0.5}),
            ("Throughput", "mb_per_s", "nginx sendfile", {"at_least": 0.95}),
            ("CPU per GiB", "cpu_per_gib", CAPPED, {"at_most": 0.9}),
            ("Throughput", "mb_per_s", CAPPED, {"at_least": 0.95}),
            ("Machine CPU per GiB", "machine_per_gib", "nginx sendfile", {"better": "lower"}),
        ]:
            report.compare(f"{measure}, {label}", samples, key, "offloadd", peer, **target)
