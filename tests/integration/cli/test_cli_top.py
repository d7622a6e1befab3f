"""`offloadd top`, into a pipe and on a terminal."""

import os
import pty
import re
import signal
import termios

import pytest

from tests.support.files import MIB, make_file
from tests.support.net import readable
from tests.support.process import as_user, needs_root
from tests.support.wait import wait_until

LEAVE_SCREEN = "\x1b[?1049l"


def listed(text):
    return [int(number) for number in re.findall(r"^ *(\d+) \[", text, re.M)]


class Terminal:
    def __init__(self, cleanup):
        self.master, self.slave = pty.openpty()
        for fd in self.master, self.slave:
            cleanup.callback(os.close, fd)
        termios.tcsetwinsize(self.slave, (5, 100))
        self.original = termios.tcgetattr(self.slave)
        self.seen = b""

    def text(self):
        while readable(self.master):
            self.seen += os.read(self.master, 65536)
        return self.seen.decode(errors="replace")

    def screen(self):
        """The last that was drawn to its end."""
        screens = re.findall(r"\x1b\[H(.*?)\x1b\[J", self.text(), re.S)
        return screens[-1].replace("\x1b[K", "").replace("\r", "") if screens else ""

    def wait_listed(self, *downloads):
        wanted = [download.transfer for download in downloads]
        wait_until(lambda: listed(self.screen()) == wanted, self.screen)


@pytest.fixture
def source(workdir):
    make_file(workdir / "f", MIB)
    return workdir / "f"


@pytest.fixture
def terminal(cleanup):
    return Terminal(cleanup)


@pytest.fixture
def top(daemon, terminal, start_server):
    argv = [daemon.binary, "top", "--sort", "id", "--socket", daemon.socket_path]
    process = start_server(argv, env={"TERM": "xterm"}, stdin=terminal.slave, stdout=terminal.slave)
    wait_until(terminal.screen, "the first screen")
    return process


def test_plain_text_shows_transfers_and_groups(daemon, source):
    policy = {"group": "g\x1b]0;x\x07", "group_rate": 50 * MIB}
    download = daemon.stall(source, file=b"/a\x1b[2J\xff.bin", peer="192.0.2.1\r", policy=policy)
    download.read(2000)  # The head alone names no engine.
    summary, group, heading, row = daemon.cli("top").stdout.splitlines()
    assert summary.startswith("1 transfer, ")
    assert group.startswith(rf"group g\x1B]0;x\x07 (uid {os.geteuid()}): 1 active")
    assert group.endswith("limit 50.0MiB/s")
    cells = row.split()
    assert heading.split()[-4:] == ["ENGINE", "PEER", "GROUP", "FILE"]
    assert cells[-4:] == ["sendfile", r"192.0.2.1\x0D", r"g\x1B]0;x\x07", "/a\\x1B[2J\ufffd.bin"]
    assert (int(cells[0]), cells[4]) == (download.transfer, "1.0MiB")


def test_every_page_is_fetched(daemon, source):
    downloads = [daemon.stall(source, file=f"{999 - i}/" + "x" * 1500) for i in range(200)]
    shown = listed(daemon.cli("top", "--sort", "file").stdout)
    assert shown == [download.transfer for download in reversed(downloads)]


@needs_root
def test_other_users_see_their_own(start_daemon, source):
    daemon = start_daemon(uid=23456)
    daemon.stall(source)
    own = daemon.stall(source, control=daemon.connect(uid=23457))
    result = daemon.cli("top", **as_user(23457))
    assert (result.returncode, listed(result.stdout)) == (0, [own.transfer])


def test_a_terminal_is_refreshed_sorted_and_given_back(daemon, source, terminal, top):
    first, second, third = sorted(
        (daemon.stall(source) for _ in range(3)), key=lambda d: d.transfer
    )
    terminal.wait_listed(first, second)
    assert len(terminal.screen().splitlines()) == 5
    os.write(terminal.master, b"r")
    terminal.wait_listed(third, second)
    third.finish()
    terminal.wait_listed(second, first)
    os.write(terminal.master, b"s")
    wait_until(lambda: "sorted by rate, reversed" in terminal.screen(), terminal.screen)

    os.write(terminal.master, b"q")
    assert top.wait() == 0
    wait_until(lambda: terminal.text().endswith(LEAVE_SCREEN), terminal.text)
    assert termios.tcgetattr(terminal.slave) == terminal.original


@pytest.mark.parametrize("ending", ["interrupt", "daemon stops"])
def test_the_terminal_is_given_back_on_other_endings(daemon, terminal, top, ending):
    assert termios.tcgetattr(terminal.slave) != terminal.original
    if ending == "interrupt":
        top.signal(signal.SIGINT)
    else:
        daemon.stop()
    assert top.wait() == (-signal.SIGINT if ending == "interrupt" else 1)
    wait_until(lambda: terminal.text().endswith(LEAVE_SCREEN), terminal.text)
    assert termios.tcgetattr(terminal.slave) == terminal.original
