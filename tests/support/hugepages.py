"""The machine's reserve of explicit huge pages, borrowed and put back."""

import contextlib
import fcntl
import os
from pathlib import Path

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def _read(name):
    path = POOL / name
    return int(path.read_text()) if path.exists() else 0


def _persistent():
    return _read("nr_hugepages") - _read("surplus_hugepages")


def free_huge_pages():
    return _read("free_hugepages") - _read("resv_hugepages")


@contextlib.contextmanager
def huge_page_lock():
    """Keeps other tests from changing the reserve."""
    fd = os.open("/sys/kernel/mm", os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


@contextlib.contextmanager
def reserved_huge_pages(count):
    """Adds `count` pages, and yields whether that worked. A process keeps those that it mapped."""
    setting = POOL / "nr_hugepages"
    if not os.access(setting, os.W_OK):
        yield False
        return
    with huge_page_lock():
        before, wanted = _persistent(), _read("nr_hugepages") + count
        try:
            setting.write_text(str(wanted))
            yield _persistent() == wanted
        finally:
            setting.write_text(str(before))
