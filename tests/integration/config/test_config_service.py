"""What a service manager sees."""

import socket

from tests.support.command import offloadd
from tests.support.wait import PATIENCE


def test_readiness_and_watchdog_reach_an_abstract_socket(start_daemon, workdir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{workdir.name}")
        manager.settimeout(PATIENCE)
        start_daemon(env={"NOTIFY_SOCKET": f"@{workdir.name}", "WATCHDOG_USEC": 100_000})
        assert b"READY=1" in manager.recv(512).split(b"\n")
        assert b"WATCHDOG=1" in manager.recv(512).split(b"\n")


def test_activation_with_the_wrong_kind_of_fd_is_refused(workdir):
    activate = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3</dev/null', "sh"]
    result = offloadd("--socket", workdir / "s", wrapper=activate)
    assert result.returncode == 1
    assert "ListenSequentialPacket" in result.stderr


def test_activation_meant_for_another_process_is_ignored(start_daemon):
    daemon = start_daemon(env={"LISTEN_PID": 1, "LISTEN_FDS": 1})
    assert daemon.status()["pid"] == daemon.pid
