"""How much the daemon takes on, from whom, and what each user may ask."""

import json
import os
import re
import resource
from pathlib import Path
from subprocess import CalledProcessError

import pytest

from tests.integration.daemon.rig.checks import assert_refusal, assert_refused
from tests.integration.daemon.rig.sources import assert_whole
from tests.support.download import Download
from tests.support.net import SMALL_BUFFER, tcp_pair
from tests.support.process import needs_root
from tests.support.wait import wait_until
from tests.support.wire import WireClient

pytestmark = pytest.mark.threaded

DAEMON_UID, ANN, BOB = 61010, 61011, 61012


def fill(control, *source, **keys):
    """Stalls downloads until the daemon is busy, and returns them."""
    downloads = []
    while len(downloads) < 1000:
        app, browser = tcp_pair(SMALL_BUFFER)
        with app:
            reply = control.send(app, *source, **keys)
        if not reply["ok"]:
            browser.close()
            assert_refusal(reply, "busy")
            return downloads
        downloads.append(Download(browser, reply, keys))
    raise AssertionError("the daemon never became busy")


def wait_idle(daemon):
    wait_until(lambda: daemon.status()["transfers"]["active"] == 0, "the transfers to end")


def test_a_full_daemon_is_busy_until_a_transfer_ends(start_daemon, large):
    daemon = start_daemon(max_transfers=5, max_transfers_per_uid=5)
    downloads = fill(daemon.control, large, notify=True)
    assert len(downloads) == 5
    assert "max_transfers" in assert_refused(daemon.control, "busy", large)
    assert_whole(downloads[0].finish(), large.content)
    daemon.control.done(downloads[0].accepted)
    assert len(fill(daemon.control, large)) == 1


def test_refusals_use_up_no_room(start_daemon, root, small, large):
    daemon = start_daemon(root=root, max_transfers=2, max_transfers_per_uid=2)
    for _ in range(5):
        assert_refused(daemon.control, "bad_range", small, range=[2000, 1])
        assert_refused(daemon.control, "not_found", file=f"{root}/missing")
    assert len(fill(daemon.control, large)) == 2


def test_admission_stops_below_the_fd_limit(start_daemon, large):
    daemon = start_daemon(fd_limit=256)
    downloads = fill(daemon.control, large)
    assert len(downloads) > 20
    assert daemon.fd_count() < 256
    assert daemon.connect().call("status")["ok"]
    daemon.take_over()
    for download in downloads:
        assert_whole(download.finish(), large.content)


@pytest.mark.parametrize("fd_limit", [None, 2048])
def test_a_full_daemon_does_not_have_to_grow_its_fd_table(start_daemon, large, fd_limit):
    """Growing it stalls a loop."""

    def table_size():
        return re.search(r"FDSize:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]

    daemon = start_daemon(max_transfers=600, max_transfers_per_uid=600, fd_limit=fd_limit)
    before = table_size()
    downloads = fill(daemon.control, large)
    assert (len(downloads), table_size()) == (600, before)


def test_archives_are_charged_for_the_fds_they_hold(start_daemon, large):
    daemon = start_daemon(fd_limit=512)
    members = [{"name": str(index), "file_fd": index} for index in range(1, 51)]
    with open(large, "rb") as file:
        downloads = fill(daemon.control, extra_fds=[file] * 50, archive=members)
    assert downloads
    assert daemon.fd_count() < 512 - 50
    assert daemon.connect().call("status")["ok"]


def test_fds_lost_at_the_limit_mean_busy(daemon, small):
    """recvmsg succeeds there, and only MSG_CTRUNC tells."""
    control = daemon.control
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    fds = daemon.fds()
    first_free = min(set(range(len(fds) + 1)) - set(fds))
    for room in (0, 1):
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (first_free + room, limits[1]))
        assert_refused(control, "busy", small)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    waiting = daemon.connect()
    control.call("status")
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    waiting.close()
    assert_whole(daemon.get(small, control=daemon.connect()), small.content)


def test_a_flood_of_control_connections_starves_no_transfer(start_daemon, large):
    daemon = start_daemon(fd_limit=256)
    download, fds = daemon.stall(large), daemon.fd_count()
    flood = [WireClient(daemon.socket_path) for _ in range(400)]
    assert_whole(download.finish(), large.content)
    for client in flood:
        client.close()
    daemon.wait_fd_count(fds - 2)
    assert_whole(daemon.get(large, control=daemon.connect()), large.content)


@needs_root
def test_one_app_cannot_starve_another(start_daemon, large):
    daemon = start_daemon(uid=DAEMON_UID, max_transfers=8)
    ann, bob = daemon.connect(ANN), daemon.connect(BOB)
    anns = fill(ann, large)
    assert len(anns) == 6
    daemon.take_over()
    assert "max_transfers_per_uid" in assert_refused(daemon.connect(ANN), "busy", large)
    bobs = fill(bob, large)
    assert len(bobs) == 2
    for download in anns + bobs:
        assert_whole(download.finish(), large.content)
    wait_idle(daemon)
    assert len(fill(bob, large)) == 6


@needs_root
def test_privileged_ops(start_daemon):
    daemon = start_daemon(uid=DAEMON_UID)
    ann, own = daemon.connect(ANN), daemon.connect(DAEMON_UID)
    for _ in range(2):
        for op in ("status", "reload"):
            assert_refusal(ann.call(op), "forbidden")
            assert own.call(op)["ok"]
            assert daemon.control.call(op)["ok"]
        assert_refusal(ann.call("takeover", state_format=1), "forbidden")
        daemon.take_over()


@needs_root
def test_a_user_sees_and_cancels_only_its_own_transfers(start_daemon, large):
    daemon = start_daemon(uid=DAEMON_UID)
    ann, bob = daemon.connect(ANN), daemon.connect(BOB)
    assert ann.call("subscribe")["ok"]
    anns, bobs = daemon.stall(large, control=ann), daemon.stall(large, control=bob)
    assert [t["transfer"] for t in ann.transfers()] == [anns.transfer]
    assert len(daemon.control.transfers()) == 2

    assert ann.call("cancel", transfer=bobs.transfer)["error"] in ("not_found", "forbidden")
    assert_whole(bobs.finish(), large.content)
    daemon.logged(bobs)
    assert ann.call("cancel", transfer=anns.transfer)["ok"]
    assert json.loads(ann.event("transfer")["line"])["transfer"] == anns.transfer


@needs_root
def test_the_sockets_mode_and_group_decide_who_connects(start_daemon, small):
    daemon = start_daemon(socket_mode="0660", socket_group=ANN)
    assert os.stat(daemon.socket_path).st_gid == ANN
    assert_whole(daemon.get(small, control=daemon.connect(ANN)), small.content)
    with pytest.raises(CalledProcessError):
        daemon.connect(BOB)
