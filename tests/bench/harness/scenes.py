"""Measurements that more than one benchmark takes. Each returns a dict of figures."""

import socket
import time

from tests.bench.harness.cpu import CpuMeter
from tests.bench.harness.load import Load, figures, run_load
from tests.bench.harness.memory import kib_per_socket, process_kib
from tests.support.build import program
from tests.support.files import KIB
from tests.support.http import read_through
from tests.support.wait import PATIENCE

STALLED = {"stall": True, "receive_buffer": 16 * KIB}
SETTLE_SECONDS = 0.3


def small_beside_bulk(server, port, seconds, discard=False, wrapper=(), **route):
    """Times /small while 4 clients download /large. Rates and CPU are those of the four."""
    # The timed client shares a core with the others, and must not wait for them there.
    yielding = [*wrapper, program("chrt"), "--idle", "0"]
    with (
        CpuMeter(server) as cpu,
        Load(port, "/large", clients=4, discard=discard, wrapper=yielding, **route) as bulk,
    ):
        bulk.wait_started()
        small = run_load(port, "/small", seconds=seconds, pause_us=500, wrapper=wrapper, **route)
        totals = bulk.stop()
    return figures(totals, cpu) | {
        "first_byte_p50_us": small.first_byte_p50_us,
        "first_byte_p99_us": small.first_byte_p99_us,
    }


def stalled_downloads(server, port, count, idle_seconds=0.1):
    """What each of `count` clients costs once it stops reading /large."""
    before = process_kib(server)
    with Load(port, "/large", clients=count, arrival_us=100, **STALLED) as load:
        load.wait_started()
        time.sleep(SETTLE_SECONDS)
        with CpuMeter(server) as idle:
            time.sleep(idle_seconds)
        found = {
            "process_kib": (process_kib(server) - before) / count,
            "socket_kib": kib_per_socket(port, count),
            "idle_percent": 100 * idle.seconds / idle_seconds,
        }
        load.stop()
    return found | {"total_kib": found["process_kib"] + found["socket_kib"]}


def one_download(servers, answer, **load):
    """Plays the app: calls answer(connection, request head) for one client's download."""
    with socket.create_server(("127.0.0.1", 0)) as listener, CpuMeter(*servers) as cpu:
        listener.settimeout(PATIENCE)
        with Load(listener.getsockname()[1], requests=1, **load) as client:
            with listener.accept()[0] as connection:
                answer(connection, read_through(connection, b"\r\n\r\n"))
            totals = client.wait()
    return figures(totals, cpu)


def hand_off(daemon, source=None, extra_fds=(), **keys):
    """An `answer` for one_download()."""

    def answer(connection, head):
        reply = daemon.control.send(connection, source, extra_fds, request=head, **keys)
        assert reply["ok"], reply

    return answer


def with_memory(daemon, measure):
    """measure()'s figures, with the fresh daemon's peak memory and how far that is above idle."""
    idle = process_kib(daemon, "VmRSS")
    found = measure()
    peak = process_kib(daemon, "VmHWM")
    return found | {"peak_kib": peak, "growth_kib": peak - idle}
