"""Where processes run, and how much CPU they use."""

import contextlib
import os
import time
from pathlib import Path

ALL_CORES = frozenset(os.sched_getaffinity(0))
SERVER_CORE = frozenset({min(ALL_CORES)})
LOAD_CORE = frozenset({max(ALL_CORES)})
TICK = 1 / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def pinned(cores):
    """Processes started inside stay on `cores`, with their threads and children."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _stat(pid):
    """The fields of /proc/PID/stat, indexed as proc(5) numbers them from the third on."""
    return [None] * 3 + Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def process_tree(*pids):
    """Those processes and all their descendants."""
    children = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            children.setdefault(int(_stat(name)[4]), []).append(int(name))
    tree = list(pids)
    for pid in tree:
        tree += children.get(pid, [])
    return tree


def process_seconds(pid):
    """Exact to the nanosecond, with threads that have ended. The id is clock_getcpuclockid's."""
    return time.clock_gettime(~pid << 3 | 2)


def tree_seconds(*pids):
    """Children that have ended count too, to the tick."""
    total = 0.0
    for pid in process_tree(*pids):
        with contextlib.suppress(OSError):
            stat = _stat(pid)
            total += process_seconds(pid) + (int(stat[16]) + int(stat[17])) * TICK
    return total


def machine_seconds():
    """A clock of all cores' busy time. The kernel samples busy time but measures idle time."""
    total, *cores = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    count = sum(line[0].startswith("cpu") for line in cores)
    idle, iowait = int(total[4]), int(total[5])
    return count * time.monotonic() - (idle + iowait) * TICK


class CpuMeter:
    """After its block, `seconds` is what the servers' process trees used and `machine` all CPU.

    A server is anything with a `pid`.
    """

    def __init__(self, *servers):
        self.pids = [server.pid for server in servers]

    def __enter__(self):
        self.seconds = -tree_seconds(*self.pids)
        self.machine = -machine_seconds()
        return self

    def __exit__(self, *_):
        self.machine += machine_seconds()
        self.seconds += tree_seconds(*self.pids)
