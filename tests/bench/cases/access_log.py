"""50 clients fetch a cached 4 KiB file, each time on a new connection, and every response is
logged to a file on disk, in the `combined` format unless named. CPU is the server's alone, with its
log writer and without the app. Rounds are many and short, because the differences are smaller than
the machine's drift. The cost of one line comes from a program that does nothing but feed the
daemon's logging code, and includes the write.
"""

import json
import subprocess
from functools import partial

from tests.bench.harness.cpu import SERVER_CORE, pinned
from tests.bench.harness.load import measure_load, run_load, tool
from tests.support.files import KIB
from tests.support.hugepages import reserved_huge_pages

TITLE = "The access log"
ORDER = 150
SIZE = 4 * KIB
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
LOAD = {"clients": 50, "size": SIZE, "header": f"User-Agent: {USER_AGENT}"}
WARM_UP = 15000  # enough lines to touch every page of the buffer
OFF, PER_LINE, JSON = "log off", "a write per line", "json"
NORMAL, TRANSPARENT, EXPLICIT = "normal pages", "transparent pages", "explicit pages"
NGINX_OFF, NGINX_BUFFERED = "nginx, log off", "nginx, buffer=64k"


def logging_daemon(bench, **settings):
    """No flush by age, which would fall between the rounds and go uncounted."""
    log = {"access_log": bench.new_path("log"), "access_log_flush": "3600s", "hugepages": "off"}
    return bench.daemon(buffer_memory="8m", **log | settings)


def start_daemons(bench, report):
    daemons = {
        OFF: logging_daemon(bench, access_log="off"),
        PER_LINE: logging_daemon(bench, access_log_buffer=0),
        NORMAL: logging_daemon(bench),
        JSON: logging_daemon(bench, access_log_format="json"),
        TRANSPARENT: logging_daemon(bench, hugepages="transparent"),
    }
    with reserved_huge_pages(16):
        daemons[EXPLICIT] = logging_daemon(bench, hugepages="auto")
    for name in (TRANSPARENT, EXPLICIT):
        if daemons[name].status()["log"]["pages"] != name.split()[0]:
            report.note(f"This machine gave no {name}.")
            del daemons[name]
    return daemons


def measure_responses(bench, report):
    bench.file("small", SIZE)
    daemons = start_daemons(bench, report)
    contenders = {name: (daemon, bench.app(daemon).port) for name, daemon in daemons.items()}
    buffered = f"access_log {bench.new_path('log')} combined buffer=64k;"
    for name, nginx in {NGINX_OFF: bench.nginx(), NGINX_BUFFERED: bench.nginx(buffered)}.items():
        contenders[name] = (nginx, nginx.port)
    for _, port in contenders.values():
        run_load(port, "/small", requests=WARM_UP, **LOAD)

    samples = bench.interleave(
        {
            name: partial(measure_load, [server], port, "/small", requests=3000, **LOAD)
            for name, (server, port) in contenders.items()
        },
        rounds=4 * len(contenders),
    )
    for name, daemon in daemons.items():
        assert daemon.status()["log"]["dropped"] == 0, f"{name} dropped lines"

    cpu, rate = "cpu_us_per_response", "responses_per_s"
    report.table("Small responses", samples, {rate: "Responses/s", cpu: "CPU µs each"}, chart=cpu)
    for name in (name for name in daemons if name not in (OFF, PER_LINE)):
        report.compare(f"CPU per response, {name}", samples, cpu, name, OFF, at_most=1.02)
    for name, peer in [(PER_LINE, OFF), (NGINX_BUFFERED, NGINX_OFF)]:
        report.compare(f"CPU per response, {name}", samples, cpu, name, peer, better="lower")
    for name in (TRANSPARENT, EXPLICIT):
        if name in daemons:
            report.compare(f"Responses/s, {name}", samples, rate, name, NORMAL, better="higher")


def line_cost(bench, **options):
    path = bench.new_path("lines")
    argv = tool("log_lines", path=path, user_agent=USER_AGENT, count=100_000, **options)
    with pinned(SERVER_CORE):
        output = subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout
    path.unlink()
    return json.loads(output)


def measure_lines(bench, report):
    for name in ("combined", "json"):
        samples = bench.interleave(
            {
                "buffered": partial(line_cost, bench, format=name, buffer=256 * KIB),
                PER_LINE: partial(line_cost, bench, format=name, buffer=0),
            }
        )
        report.table(f"One {name} line", samples, {"ns_per_line": "CPU ns"})
        measure = f"CPU of a buffered {name} line"
        report.compare(measure, samples, "ns_per_line", "buffered", PER_LINE, at_most=0.25)


def run(bench, report):
    measure_lines(bench, report)
    measure_responses(bench, report)
