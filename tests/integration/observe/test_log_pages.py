"""`log.pages` against what the kernel says of the daemon's memory."""

import contextlib
import json
import sys
from pathlib import Path

import pytest

from tests.support.files import MIB
from tests.support.hugepages import free_huge_pages, huge_page_lock, reserved_huge_pages
from tests.support.process import needs_root
from tests.support.wait import wait_until

TRANSPARENT = Path("/sys/kernel/mm/transparent_hugepage/enabled")
SMALL = {"workers": 1, "buffer_memory": "8m"}


def reported(daemon):
    return json.loads(daemon.cli("status", "--json").stdout)["log"]["pages"]


def has_transparent_pages(daemon):
    rollup = Path(f"/proc/{daemon.pid}/smaps_rollup").read_text()
    return int(rollup.partition("AnonHugePages:")[2].split()[0]) > 0


def test_off_gives_normal_pages(start_daemon):
    assert reported(start_daemon(hugepages="off")) == "normal"


@pytest.mark.parametrize("mode", ["transparent", "auto"])
def test_transparent_pages(start_daemon, mode):
    if not TRANSPARENT.exists() or "[never]" in TRANSPARENT.read_text():
        pytest.skip("the kernel gives no transparent huge pages")
    with huge_page_lock():
        spare = free_huge_pages()
        daemon = start_daemon(hugepages=mode, **SMALL)
    if daemon.memory("HugetlbPages") > 0:
        assert (mode, spare > 0) == ("auto", True)
    elif has_transparent_pages(daemon):
        assert reported(daemon) == "transparent"
    else:
        pytest.skip("memory is too fragmented for a transparent huge page")


def test_the_report_is_what_was_given_and_not_what_was_asked(start_daemon):
    disable = "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); "  # THP_DISABLE
    wrapper = [sys.executable, "-c", disable + "os.execv(sys.argv[1], sys.argv[1:])"]
    assert reported(start_daemon(hugepages="transparent", wrapper=wrapper)) == "normal"


@needs_root
@pytest.mark.parametrize("mode", ["explicit", "auto"])
def test_explicit_pages(start_daemon, serve, mode):
    def start_on_a_reserve():
        """Other tests' daemons may take the pages first."""
        with reserved_huge_pages(16) as granted, contextlib.suppress(AssertionError):
            if not granted:
                pytest.skip("the kernel cannot reserve huge pages")
            daemon = start_daemon(hugepages=mode, **SMALL)
            return reported(daemon) == "explicit" and daemon
        return None

    daemon = wait_until(start_on_a_reserve, "a daemon on explicit huge pages", timeout=20)
    assert daemon.memory("HugetlbPages") >= 2 * MIB
    assert daemon.logged(serve(daemon, 1)[0])["bytes"] == 100


def test_explicit_with_too_few_reserved_says_how_to_reserve(start_daemon):
    with huge_page_lock():
        more_than_free = f"{2 * free_huge_pages() + 64}m"
        with pytest.raises(AssertionError, match=r"(?s)exit 1 .*sysctl vm\.nr_hugepages"):
            start_daemon(hugepages="explicit", buffer_memory=more_than_free)
