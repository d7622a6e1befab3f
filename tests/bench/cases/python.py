"""Flask under gunicorn (sync workers) and uWSGI, and Starlette under uvicorn (httptools, uvloop),
each with 4 workers, alone and with the middleware. 200 clients each read an 8 MiB file at 3 MiB/s.
CPU is that of all server processes and the daemon, with each request's Python included. In a
second run, one more client asks for an ordinary page every millisecond, first on the idle server
and then once the downloads have begun; a page that never came counts as the length of that run.
`Client.send` is timed as in "Time the worker is held", against a round trip written in C.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial

from tests.bench.harness.cpu import LOAD_CORE, SERVER_CORE, CpuMeter, pinned
from tests.bench.harness.load import Load, figures, run_load
from tests.support.build import REPO, program
from tests.support.files import KIB, MIB
from tests.support.net import free_port, listening, readable
from tests.support.process import Server

TITLE = "Python"
ORDER = 170
APPS = REPO / "tests/bench/python"
WORKERS = 4
SIZE = 8 * MIB
RATE = 3 * MIB
CROWD = {"clients": 200, "rate": RATE, "receive_buffer": 256 * KIB, "arrival_us": 1000}
PAUSE_US = 1000
BARE = "a bare round trip"
PEERS = {
    "gunicorn": "gunicorn's sendfile",
    "uWSGI": "uWSGI's offload threads",
    "uvicorn": "uvicorn's FileResponse",
}


def environment(daemon):
    return {"OFFLOADD_SOCKET": str(daemon.socket_path), "PYTHONPATH": f"{REPO}/client-libs/python"}


def command(server, app, port):
    address = f"127.0.0.1:{port}"
    if server == "gunicorn":
        return [sys.executable, "-m", "gunicorn", f"wsgi_app:{app}", "-b", address, "-w", WORKERS]
    if server == "uvicorn":
        options = f"--factory --port {port} --workers {WORKERS} --loop uvloop --http httptools"
        return [
            sys.executable,
            "-m",
            "uvicorn",
            f"asgi_app:{app}",
            "--no-access-log",
            *options.split(),
        ]
    options = f"--plugin python3 --master --die-on-term --disable-logging --processes {WORKERS}"
    options += f" --http-socket {address} --listen 1024 --module wsgi_app:{app}"
    offloading = ["--offload-threads", 1] if app == "plain" else []
    return [program("uwsgi"), *options.split(), *offloading]


def start(bench, daemon, server, app):
    port = free_port()
    env = environment(daemon) | {"FILE": bench.files / "file", "HOME": bench.directory}
    with pinned(SERVER_CORE):
        process = Server(command(server, app, port), bench.new_path(server), env=env, cwd=APPS)
    bench.enter_context(process).wait_for(lambda: listening(port))
    if server == "uvicorn":
        process.wait_output("startup complete", WORKERS)
    process.port = port
    run_load(port, "/file", clients=8, requests=16, size=SIZE, check="all")
    return process


def page_p99(port, seconds):
    with Load(port, "/page", pause_us=PAUSE_US, check="length") as load:
        time.sleep(seconds)
        totals = load.stop()
    return totals.whole_p99_us / 1e3 if totals.responses else seconds * 1e3


def settle(server):
    """Lets it get through the requests of clients that have left."""
    run_load(server.port, "/page", clients=WORKERS, requests=50, check="length")


def measure(server, daemon, seconds):
    # A server that cannot keep up is stopped a while after the others would have finished.
    whole = {"requests": CROWD["clients"], "seconds": SIZE / RATE + 1.5, "size": SIZE}
    with CpuMeter(server, daemon) as cpu, Load(server.port, "/file", **CROWD, **whole) as load:
        load.process.wait()
        totals = load.stop()
    settle(server)
    idle = page_p99(server.port, seconds)
    with Load(server.port, "/file", **CROWD) as load:
        readable(load.process.stdout, 1.5)  # until each has begun, if the server gets that far
        busy = page_p99(server.port, seconds)
    settle(server)
    assert "offloadd:" not in server.output(), server.output()
    return figures(totals, cpu) | {"idle_ms": idle, "busy_ms": busy}


def time_send(daemon, *arguments):
    argv = [sys.executable, APPS / "time_send.py", *map(str, arguments)]
    with pinned(LOAD_CORE):
        return json.loads(subprocess.check_output(argv, env=os.environ | environment(daemon)))


def compare_send(bench, report, daemon):
    call = bench.file("medium", 64 * KIB), (count := bench.pick(500, 200)), PAUSE_US
    ours = {
        "Client.send, open file": partial(time_send, daemon, "open", *call),
        "Client.send, path": partial(time_send, daemon, "path", *call),
    }
    samples = bench.interleave(ours | {BARE: partial(bench.round_trip, PAUSE_US, count)}, 3)
    report.table("One call", samples, {"p50_us": "p50 µs", "p99_us": "p99 µs"})
    for name in ours:
        report.compare(f"{name}, p50", samples, "p50_us", name, BARE, at_most=4)


def compare_servers(bench, report, daemon):
    bench.file("file", SIZE)
    contenders = {}
    for server, peer in PEERS.items():
        for name, app in {f"offloadd, {server}": "offloading", peer: "plain"}.items():
            process = start(bench, daemon, server, app)
            contenders[name] = partial(measure, process, daemon, bench.pick(0.8, 0.4))
    samples = bench.interleave(contenders, 3)
    columns = {
        "cpu_per_gib": "CPU s/GiB",
        "responses": "Downloads finished",
        "idle_ms": "Page p99 ms, idle",
        "busy_ms": "Page p99 ms, busy",
    }
    report.table("200 slow clients", samples, columns, chart="cpu_per_gib")
    targets = {
        "gunicorn": {"better": "lower"},
        "uWSGI": {"at_most": 1},
        "uvicorn": {"at_most": 0.3},
    }
    for server, target in targets.items():
        ours = f"offloadd, {server}"
        report.compare(
            f"CPU per GiB, {server}", samples, "cpu_per_gib", ours, PEERS[server], **target
        )
        slowdown = [sample["busy_ms"] / sample["idle_ms"] for sample in samples[ours]]
        report.check(f"Page p99, {server}, against idle", slowdown, "×", at_most=2)


def run(bench, report):
    daemon = bench.daemon()
    compare_send(bench, report, daemon)
    compare_servers(bench, report, daemon)
