"""`offloadd upgrade`."""

import os
from pathlib import Path

import pytest

from tests.support.files import MIB, assert_same, make_file
from tests.support.process import end_process, needs_root


@pytest.fixture
def upgrade(cleanup):
    """upgrade(daemon) gives the finished command, and the pid that now serves."""

    def run(daemon, **options):
        command = daemon.spawn("upgrade", **options)
        command.wait()
        pid = daemon.status()["pid"]
        if pid != daemon.pid:
            cleanup.callback(end_process, os.pidfd_open(pid))
        return command, pid

    return run


def test_the_new_process_serves_with_the_flags_given(start_daemon, workdir, upgrade):
    daemon = start_daemon(config="io_threads = 3\n")
    content = make_file(workdir / "f", MIB)
    download = daemon.stall(workdir / "f")
    command, pid = upgrade(daemon, workers=3)

    assert command.wait() == 0, command.output()
    assert daemon.server.wait() == 0
    assert os.getsid(pid) == pid != daemon.pid
    assert Path(f"/proc/{pid}/comm").read_text() == "offloadd\n"
    assert (daemon.status()["workers"], daemon.status()["io"]["threads"]) == (3, 3)
    assert_same(download.finish().body, content)


def test_a_failure_is_explained_and_the_old_daemon_carries_on(daemon, upgrade):
    command, pid = upgrade(daemon, io="fast")
    assert (command.wait(), pid) == (1, daemon.pid)
    assert '"fast" is not valid' in command.output()
    assert "the upgrade failed" in command.output()


@needs_root
def test_root_does_not_take_the_daemon_from_its_user(start_daemon, upgrade):
    daemon = start_daemon(uid=23456)
    daemon.uid = None
    command, pid = upgrade(daemon)
    assert (command.wait(), pid) == (1, daemon.pid)
    assert "runs as uid 23456" in command.output()


def test_the_watchdog_passes_to_the_new_process(start_daemon, upgrade):
    daemon = start_daemon()
    daemon.take_over(env={"WATCHDOG_USEC": 30_000_000})
    _, pid = upgrade(daemon, env={"MAINPID": daemon.pid, "WATCHDOG_PID": daemon.pid})
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    assert [v for v in variables if v.startswith(b"WATCHDOG_")] == [b"WATCHDOG_USEC=30000000"]
