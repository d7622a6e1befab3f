"""`complete` and `bytes` speak of what the client acknowledged, not of what was written."""

import socket

import pytest

from tests.support.files import KIB, MIB, make_file
from tests.support.net import SMALL_BUFFER, reset, tcp_pair

ENGINES = ["sendfile", "buffered", "directio"]
# The client's kernel acknowledges what fits its buffer, which Linux doubles, read or not.
UNREAD_MAX = 4 * SMALL_BUFFER


def roomy_pair():
    """The app's end has room for far more than the client will take."""
    app, browser = tcp_pair(SMALL_BUFFER)
    app.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * MIB)
    return app, browser


@pytest.mark.parametrize("io", ENGINES)
@pytest.mark.parametrize("size", [150 * KIB, MIB])
@pytest.mark.parametrize("leave", [socket.socket.close, reset], ids=["close", "reset"])
def test_a_client_that_reads_10_kb_and_leaves(daemon, workdir, io, size, leave):
    make_file(workdir / "file", size)
    download = daemon.hand_off(workdir / "file", pair=roomy_pair(), policy={"io": io}, notify=True)
    leave(download.read(10_000).browser)

    line, done = daemon.logged(download), daemon.control.done(download.accepted)
    assert (line["outcome"], line["length"]) == ("client_closed", size)
    assert 0 < line["bytes"] <= 10_000 + UNREAD_MAX
    assert (done["outcome"], done["bytes"]) == (line["outcome"], line["bytes"])
    assert daemon.status()["outcomes"]["client_closed"] == 1


def test_written_is_not_yet_complete(start_daemon, workdir):
    daemon = start_daemon(tcp_notsent_lowat="off")
    content = make_file(workdir / "file", 150 * KIB)
    download = daemon.hand_off(workdir / "file", pair=roomy_pair())
    daemon.server.wait_for(lambda: sum(daemon.status()["bytes"].values()) >= len(content))
    assert daemon.status()["transfers"]["active"] == 1
    assert daemon.log() == []

    assert download.finish().body == content
    line = daemon.logged(download)
    assert (line["outcome"], line["bytes"]) == ("complete", len(content))


def test_a_client_that_never_takes_the_tail_times_out(start_daemon, workdir):
    daemon = start_daemon(tcp_notsent_lowat="off", send_timeout="1s")
    make_file(workdir / "file", 150 * KIB)
    line = daemon.logged(daemon.hand_off(workdir / "file", pair=roomy_pair()))
    assert line["outcome"] == "timeout"
    assert 0 < line["bytes"] <= UNREAD_MAX


def test_a_client_that_takes_everything_and_resets_is_complete(daemon, workdir):
    make_file(workdir / "file", MIB)
    download = daemon.hand_off(workdir / "file")
    while download.browser.recv(MIB):
        pass
    download.browser.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    reset(download.browser)
    line = daemon.logged(download)
    assert (line["outcome"], line["bytes"]) == ("complete", MIB)
