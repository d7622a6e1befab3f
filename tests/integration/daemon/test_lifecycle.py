"""Starting, the socket file, and draining."""

import signal
import stat

import pytest

from tests.integration.daemon.rig.checks import assert_refused
from tests.integration.daemon.rig.sources import KINDS, assert_cut, assert_whole
from tests.support.build import built
from tests.support.daemon import READY
from tests.support.download import Download
from tests.support.net import tcp_pair
from tests.support.wait import wait_until
from tests.support.wire import WireClient

pytestmark = pytest.mark.threaded


def begin_draining(daemon, number=signal.SIGTERM):
    control = daemon.control
    daemon.signal(number)
    wait_until(lambda: control.call("status")["draining"], "draining")


def test_no_config_is_needed(start_server, workdir, small):
    path = workdir / "plain.sock"
    server = start_server([built("bin/offloadd")], env={"OFFLOADD_SOCKET": path})
    server.wait_output(f"{READY}{path}\n")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    app, browser = tcp_pair()
    with app, WireClient(path) as control:
        assert_whole(Download(browser, control.send(app, small), {}).finish(), small.content)
    server.wait_output('"GET / HTTP/1.1" 200 1000')
    server.signal(signal.SIGTERM)
    assert server.wait() == 0
    assert not path.exists()


def test_a_stale_socket_is_replaced(daemon, small):
    daemon.kill()
    assert daemon.socket_path.is_socket()
    assert_whole(daemon.start().get(small), small.content)


def test_a_live_socket_is_not(daemon, small):
    rival = daemon.spawn()
    assert rival.wait() == 1
    assert "--takeover" in rival.output()
    assert_whole(daemon.get(small, control=daemon.connect()), small.content)


def test_nor_is_that_of_a_frozen_daemon(daemon, small):
    daemon.freeze()
    assert daemon.spawn().wait() == 1
    daemon.thaw()
    assert_whole(daemon.get(small), small.content)


def test_a_file_in_the_sockets_place_is_kept(daemon):
    daemon.stop()
    daemon.socket_path.write_text("precious")
    rival = daemon.spawn()
    assert rival.wait() == 1
    assert str(daemon.socket_path) in rival.output()
    assert daemon.socket_path.read_text() == "precious"


def test_a_socket_path_too_long_is_not_cut(start_server, root):
    server = start_server([built("bin/offloadd"), "--socket", root / ("s" * 120)])
    assert server.wait() != 0
    assert "107" in server.output()
    assert list(root.iterdir()) == []


def test_transfers_from_one_app_are_spread_over_the_loops(start_daemon, large):
    daemon = start_daemon(workers=4)
    for _ in range(80):
        daemon.stall(large)
    loops = daemon.status()["transfers"]["loops"]
    assert (len(loops), sum(loops)) == (4, 80)
    assert min(loops) >= 10, loops


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_draining_finishes_what_it_has_and_takes_no_more(daemon, large, number):
    download = daemon.stall(large, notify=True)
    begin_draining(daemon, number)
    assert_refused(daemon.control, "draining", large)
    assert_whole(download.finish(), large.content)
    assert daemon.control.done(download.accepted)["outcome"] == "complete"
    assert daemon.server.wait() == 0
    assert [line["outcome"] for line in daemon.log()] == ["complete"]


@pytest.mark.parametrize("cause", ["drain_timeout", "second signal"])
def test_what_outlasts_the_drain_ends_as_shutdown(start_daemon, root, sources, cause):
    daemon = start_daemon(root=root, drain_timeout="1s" if cause == "drain_timeout" else "1h")
    downloads = []
    for kind in KINDS:
        content = sources.content(kind, daemon)
        with sources.offer(kind) as keys:
            downloads.append((daemon.stall(notify=True, **keys), content))
    if cause == "second signal":
        begin_draining(daemon)
    daemon.signal(signal.SIGTERM)
    assert daemon.server.wait() == 0
    for download, content in downloads:
        assert daemon.control.done(download.accepted)["outcome"] == "shutdown"
        assert daemon.logged(download)["outcome"] == "shutdown"
        assert_cut(download.finish(), content)


def test_a_draining_daemon_leaves_its_successors_socket_alone(daemon, large, small):
    download = daemon.stall(large)
    begin_draining(daemon)
    old = daemon.server
    daemon.socket_path.unlink(missing_ok=True)
    daemon.start()
    assert_whole(download.finish(), large.content)
    assert old.wait() == 0
    assert_whole(daemon.get(small), small.content)
