"""The commit rule, and the control connection that carries it."""

import contextlib
import random
import socket
import time

import pytest

from tests.integration.daemon.rig.checks import Untouched
from tests.integration.daemon.rig.sources import KINDS, assert_whole, pipe
from tests.support.download import Download
from tests.support.http import read_to_end
from tests.support.net import SMALL_BUFFER, tcp_pair, unix_pair
from tests.support.wait import PATIENCE, wait_until

pytestmark = pytest.mark.threaded


@pytest.fixture
def daemon(start_daemon, root):
    return start_daemon(root=root)


@pytest.mark.parametrize("kind", KINDS)
def test_an_app_that_gave_up_is_the_only_writer(daemon, sources, kind):
    fds = daemon.baseline_fds()
    control = daemon.connect()
    daemon.freeze()
    with Untouched() as app, sources.offer(kind) as keys:
        control.post_send(app, **keys)
        assert control.give_up() == []
        daemon.thaw()
        daemon.status()
        control.close()
        daemon.wait_fd_count(fds)
    daemon.stop()
    assert daemon.log() == []


def test_a_pipe_is_not_read_before_the_commit(daemon):
    control = daemon.connect()
    reader, writer = pipe()
    daemon.freeze()
    with Untouched() as app, reader, writer:
        writer.write(b"still here")
        control.post_send(app, reader)
        control.close()
        daemon.thaw()
        daemon.status()
        daemon.stop()
        assert reader.read(100) == b"still here"


def test_a_fallback_ends_while_the_daemon_is_still_frozen(daemon, small):
    app, browser = tcp_pair()
    control = daemon.connect()
    daemon.freeze()
    with app, browser:
        control.post_send(app, small)
        assert control.give_up() == []
        app.sendall(b"fallback")
        app.shutdown(socket.SHUT_WR)
        assert read_to_end(browser) == (b"fallback", True)


def test_a_daemon_killed_with_the_request_queued(daemon, small):
    control = daemon.connect()
    daemon.freeze()
    with Untouched() as app:
        control.post_send(app, small)
        daemon.kill()
        assert control.give_up() == []


def test_giving_up_at_any_moment_leaves_exactly_one_writer(daemon, small):
    rng = random.Random(1)
    accepted = 0
    for turn in range(400):
        app, browser = tcp_pair()
        with daemon.connect() as control, app:
            control.post_send(app, **({"source": small} if turn % 2 else {"file": str(small)}))
            time.sleep(rng.choice([0, 0, 1e-5, 1e-4, 1e-3]))
            replies = control.give_up()
            if not replies:
                app.sendall(b"fallback")
                app.shutdown(socket.SHUT_WR)
        if replies:
            accepted += 1
            assert_whole(Download(browser, replies[0], {}).finish(), small.content)
        else:
            with browser:
                assert read_to_end(browser) == (b"fallback", True)
    daemon.stop()
    assert len(daemon.log()) == accepted


def test_a_transfer_outlives_the_app(daemon, large):
    with daemon.connect() as control:
        download = daemon.stall(large, control=control, notify=True)
    assert_whole(download.finish(), large.content)
    assert daemon.logged(download)["outcome"] == "complete"


def test_pipelined_requests_each_get_their_reply(daemon, small):
    control = daemon.control
    browsers = {}
    for turn in range(100):
        app, browser = unix_pair()
        with app:
            window = [turn if turn % 10 else 5000, None]
            browsers[control.post_send(app, small, range=window, notify=True)] = browser, window[0]
    for request_id, (browser, offset) in browsers.items():
        reply = control.reply(request_id)
        with browser:
            if offset == 5000:
                assert reply["error"] == "bad_range"
                continue
            assert_whole(Download(browser, reply, {}).finish(), small.content[offset:])
        assert control.done(reply)["transfer"] == reply["transfer"]
    assert len({line["transfer"] for line in daemon.wait_log(90)}) == 90


def test_accepted_comes_before_done_and_done_only_if_asked(daemon, small):
    control = daemon.control
    for turn in range(200):
        app, browser = unix_pair()
        with app, browser:
            request_id = control.post_send(app, small, notify=bool(turn % 2), id=2**64 - 1 - turn)
            reply = control.receive()
            assert (reply["id"], reply.get("ok")) == (request_id, True)
            read_to_end(browser)
        if turn % 2:
            assert control.receive()["event"] == "done"


def flood(control):
    """Posts requests until the daemon has stopped reading them, and returns how many."""
    count = 0
    control.socket.settimeout(0.5)
    with contextlib.suppress(TimeoutError):
        while count < 100_000:
            control.post("cancel", transfer=2**40)
            count += 1
        pytest.fail("the daemon reads on from a peer that takes no replies")
    control.socket.settimeout(PATIENCE)
    return count


def test_a_peer_that_reads_no_replies_is_not_read_from_and_loses_none(daemon, large, small):
    deaf = daemon.connect()
    downloads = [daemon.stall(large, control=deaf, notify=True) for _ in range(20)]
    posted = flood(deaf)

    assert_whole(daemon.get(small), small.content)
    for download in downloads:
        assert_whole(download.finish(), large.content)

    messages = [deaf.receive() for _ in range(posted + len(downloads))]
    done = {message["transfer"] for message in messages if "event" in message}
    assert done == {download.transfer for download in downloads}


def test_an_app_that_leaves_with_requests_queued_leaks_nothing(daemon, large):
    fds = daemon.baseline_fds()
    with daemon.connect() as control:
        for _ in range(50):
            app, browser = tcp_pair(SMALL_BUFFER)
            with app, browser:
                control.post_send(app, large, notify=True)
    daemon.wait_fd_count(fds)
    wait_until(lambda: daemon.control.transfers() == [], "the transfers to end")
