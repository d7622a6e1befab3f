"""Clients with a 16 KiB receive buffer start a large download and stop reading. Process memory is
the growth of a fresh server's anonymous resident memory. Socket memory is what `ss -m` shows for
the server's end. nginx gets only 100 clients: thousands would reach the kernel's limit on TCP
memory. Idle CPU of up to 0.1% of a core counts as none, and a tenth more memory each as linear.
"""

from functools import partial

from tests.bench.harness.load import run_load
from tests.bench.harness.peers import NGINX_SENDFILE
from tests.bench.harness.report import values
from tests.bench.harness.scenes import stalled_downloads
from tests.support.files import MIB

TITLE = "Stalled downloads"
ORDER = 40
FEW, MANY, NGINX = "offloadd with 500", "offloadd with 5,000", "nginx with 100"
COLUMNS = {
    "process_kib": "Process KiB each",
    "socket_kib": "Socket KiB each",
    "total_kib": "Together, KiB each",
    "idle_percent": "Idle CPU, % of a core",
}


def measure(bench, count, use_nginx=False):
    with bench.scope():
        server = bench.nginx(NGINX_SENDFILE) if use_nginx else bench.daemon()
        port = server.port if use_nginx else bench.app(server).port
        run_load(port, "/large", requests=1)
        return stalled_downloads(server, port, count, bench.pick(1, 0.3))


def run(bench, report):
    bench.file("large", 64 * MIB)
    samples = bench.interleave(
        {
            FEW: partial(measure, bench, 500),
            MANY: partial(measure, bench, 5000),
            NGINX: partial(measure, bench, 100, use_nginx=True),
        },
        rounds=3,
    )
    report.table("Stalled clients", samples, COLUMNS, chart="total_kib")
    ours = partial(values, samples, MANY)
    report.check("Daemon memory each, 5,000 stalled", ours("process_kib"), " KiB", at_most=1)
    report.check("Socket memory each, 5,000 stalled", ours("socket_kib"), " KiB", at_most=64)
    report.check("Idle CPU, 5,000 stalled", ours("idle_percent"), "%", at_most=0.1)
    report.compare("Daemon memory each with 5,000", samples, "process_kib", MANY, FEW, at_most=1.1)
    report.compare("All memory each", samples, "total_kib", MANY, NGINX, better="lower")
