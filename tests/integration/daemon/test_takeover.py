"""A live upgrade cuts no download."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.integration.daemon.rig.checks import Untouched, assert_refused, socket_state
from tests.integration.daemon.rig.sources import (
    ENGINES,
    FRAMINGS,
    KINDS,
    assert_cut,
    assert_whole,
    pipe,
)
from tests.support.download import Download
from tests.support.files import KIB, MIB
from tests.support.http import read_http, read_to_end, request_head
from tests.support.net import SMALL_BUFFER, tcp_pair, unix_pair
from tests.support.wait import PATIENCE

pytestmark = pytest.mark.threaded


@pytest.fixture
def daemon(start_daemon, root):
    return start_daemon(root=root, send_timeout="10m")


def check_one_writer(connection, reply, content):
    """A request that is between its arrival and its commit at the upgrade is refused."""
    if reply["ok"]:
        connection.app.close()
        assert_whole(Download(connection.browser, reply, {}).finish(), content)
    else:
        assert (reply["error"], "replaced" in reply["message"]) == ("busy", True), reply
        connection.check()
    return reply["ok"]


@pytest.mark.parametrize("pair", [tcp_pair, unix_pair])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_source_moves_at_its_exact_byte(daemon, sources, framing, pair):
    request = request_head({"User-Agent": "tester"}, target="/moved")
    common = {"framing": framing, "notify": True, "request": request, "tags": {"a": "b"}}
    fds, downloads = daemon.baseline_fds(), {}
    contents = {kind: sources.content(kind, daemon) for kind in KINDS}
    for kind in KINDS:
        with sources.offer(kind) as keys:
            downloads[kind] = daemon.hand_off(pair=pair(SMALL_BUFFER), **common, **keys)

    for count in (1, 150_001, 600_000):
        daemon.take_over()
        for download in downloads.values():
            download.read(count)

    for kind, download in downloads.items():
        assert_whole(download.finish(), contents[kind])
        done = daemon.control.done(download.accepted)
        assert (done["outcome"], done["bytes"]) == ("complete", len(contents[kind]))
        line = daemon.logged(download)
        assert (line["uri"], line["user_agent"], line["tags"]) == ("/moved", "tester", {"a": "b"})
        assert (line["status"], line["bytes"]) == (200, len(contents[kind]))
        assert kind not in ENGINES or line["io"] == kind
    daemon.wait_fd_count(fds)


def test_a_multipart_response_moves(daemon, large):
    download = daemon.stall(large, request=request_head({"Range": "bytes=1-300000,500000-"}))
    for _ in range(3):
        daemon.take_over()
        download.read(200_000)
    parts = [data for _, data in download.finish().parts()]
    assert parts == [large.content[1:300001], large.content[500000:]]


def test_the_socket_the_apps_and_the_numbering_carry_over(daemon, small):
    inode = daemon.socket_path.stat().st_ino
    first = daemon.hand_off(small)
    daemon.take_over()
    assert daemon.socket_path.stat().st_ino == inode
    assert daemon.status()["pid"] == daemon.pid
    assert daemon.hand_off(small).transfer > first.transfer
    assert_whole(daemon.get(small, control=daemon.connect()), small.content)
    assert_whole(first.finish(), small.content)
    assert daemon.logged(first)["outcome"] == "complete"


def test_with_no_daemon_running_it_just_starts(daemon, small):
    for end in (daemon.stop, daemon.kill):
        end()
        assert_whole(daemon.start("--takeover").get(small), small.content)


def test_the_new_process_has_settings_of_its_own(daemon, large):
    downloads = [daemon.stall(large, policy={"io": io}) for io in ENGINES * 4]
    daemon.take_over(
        workers=3, buffer_memory="256k", output_buffers="1 64k", max_transfers=5, root=None
    )
    assert daemon.status()["workers"] == 3
    assert_refused(daemon.control, "busy", large)
    for download in downloads:
        assert_whole(download.finish(), large.content)


@pytest.mark.parametrize("policy", [{"rate": MIB}, {"group": "ann", "group_rate": MIB}], ids=str)
def test_the_rate_limit_moves(daemon, large, policy):
    began = time.monotonic()
    download = daemon.hand_off(large, policy=policy)
    daemon.take_over()
    assert_whole(download.finish(), large.content)
    assert time.monotonic() - began > 0.85
    assert daemon.logged(download)["duration"] > 0.85


def test_the_time_out_moves(start_daemon, large):
    daemon = start_daemon(send_timeout="2s")
    download = daemon.stall(large)
    daemon.take_over()
    assert daemon.logged(download)["outcome"] == "timeout"


def test_a_connection_is_returned_as_it_was(daemon, large):
    app, browser = tcp_pair(SMALL_BUFFER)
    before = socket_state(app)
    with app, browser:
        accepted = daemon.control.send(app, large, after="return")
        daemon.take_over()
        assert_whole(read_http(browser), large.content)
        assert daemon.control.done(accepted)["reusable"]
        assert socket_state(app) == before


def test_a_pipe_that_is_waiting_for_its_exit_status_moves(daemon):
    (reader, writer), (status_reader, status_writer) = pipe(), pipe()
    with reader, status_reader:
        download = daemon.hand_off(reader, extra_fds=[status_reader], exit_fd=2)
    daemon.take_over()
    with writer:
        writer.write(b"all of it")
    status_writer.write(b"1")
    daemon.take_over()
    with status_writer:
        status_writer.write(b"0\n")
    assert_cut(download.finish(), b"all of it")


def test_subscribers_move(daemon, large):
    watcher = daemon.connect()
    subscription = watcher.call("subscribe")
    download = daemon.stall(large)
    daemon.take_over()
    download.finish()
    line = json.loads(watcher.event("transfer", subscription["id"])["line"])
    assert (line["transfer"], line["outcome"]) == (download.transfer, "complete")


def test_replies_that_the_app_has_not_yet_taken_move(daemon, sample):
    file, deaf = sample(100 * KIB), daemon.connect()
    downloads = [daemon.stall(file, control=deaf, notify=True) for _ in range(400)]
    for download in downloads:
        download.browser.close()
    daemon.wait_log(400)
    daemon.take_over()
    assert {deaf.receive()["transfer"] for _ in downloads} == {d.transfer for d in downloads}


def test_an_acceptance_that_could_not_yet_be_sent_leaves_one_writer(daemon, small):
    deaf, connections = daemon.connect(), {}
    deaf.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(5000):
            connection = Untouched()
            connections[deaf.post_send(connection.app, small)] = connection
    deaf.socket.settimeout(PATIENCE)
    daemon.take_over()
    for request_id, connection in connections.items():
        check_one_writer(connection, deaf.reply(request_id), small.content)


def test_a_lingering_connection_moves(daemon, small):
    download = daemon.hand_off(small)
    download.received, _ = read_to_end(download.browser)
    daemon.take_over()
    assert_whole(download.finish(), small.content)
    assert daemon.logged(download)["outcome"] == "complete"


def test_1000_downloads_through_10_upgrades(daemon, sample, small):
    file = sample(200 * KIB)
    downloads = [
        daemon.stall(
            file, policy={"io": ENGINES[i % 3]}, framing=FRAMINGS[i // 3 % 3], file_private=True
        )
        for i in range(1000)
    ]
    enough = Event()

    def arrive(control, **keys):
        connection = Untouched()
        return check_one_writer(connection, control.send(connection.app, **keys), small.content)

    def keep_arriving(control):
        count = 0
        while not enough.wait(0.002):
            with daemon.connect() as fresh:
                count += arrive(fresh, source=small)
            count += arrive(control, file=str(small))
        return count

    with ThreadPoolExecutor(1) as threads:
        arrivals = threads.submit(keep_arriving, daemon.connect())
        try:
            for _ in range(10):
                daemon.take_over()
                for download in downloads:
                    download.read(10_001)
        finally:
            enough.set()
    for download in downloads:
        assert_whole(download.finish(), file.content)

    total = 1000 + arrivals.result()
    daemon.wait_log(total)
    daemon.stop()
    log = daemon.log()
    assert len(log) == len({line["transfer"] for line in log}) == total > 1010
    assert {line["outcome"] for line in log} == {"complete"}
