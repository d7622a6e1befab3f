"""A pipe as the source."""

import select
import subprocess
import time

import pytest

from tests.integration.daemon.rig.app import curl
from tests.integration.daemon.rig.sources import assert_cut, assert_whole, pipe, producing
from tests.support.files import MIB, seeded_bytes
from tests.support.http import read_through, request_head
from tests.support.net import reset, tcp_pair, unix_pair

pytestmark = pytest.mark.threaded

CONTENT = seeded_bytes(MIB + 1)
WAYS = {
    "chunked": {},
    "HTTP/1.0": {"request": request_head(version="1.0")},
    "fastcgi": {"framing": "fastcgi"},
    "body": {"framing": "body"},
}


def wait_reader_gone(writer):
    poll = select.poll()
    poll.register(writer, select.POLLERR)
    assert poll.poll(60_000)


@pytest.mark.parametrize("content", [b"", b"x", CONTENT], ids=len)
@pytest.mark.parametrize("way", WAYS)
def test_a_stream_to_its_end(daemon, way, content):
    for pair in (tcp_pair, unix_pair):
        with producing(content) as keys:
            download = daemon.hand_off(pair=pair(), require=["exit_fd"], **keys, **WAYS[way])
        assert download.accepted["length"] is None
        response = download.finish()
        assert_whole(response, content)
        assert response.get("Transfer-Encoding") == ("chunked" if way == "chunked" else None)
        assert response.get("Content-Length") is response.get("ETag") is None
        line = daemon.logged(download)
        assert (line["outcome"], line["bytes"]) == ("complete", len(content))
        assert not content or line["io"] == "splice"


@pytest.mark.parametrize("status", [b"1\n", b"137", b"", b"\n", b"01\n", b"ok\n", b"0" * 99 + b"1"])
@pytest.mark.parametrize("way", WAYS)
def test_a_producer_that_fails_is_visibly_cut(daemon, way, status):
    with producing(CONTENT[:100_000], status) as keys:
        download = daemon.hand_off(**keys, **WAYS[way])
    assert_cut(download.finish(), CONTENT)
    assert daemon.logged(download)["outcome"] == "file_error"


def test_success_needs_neither_a_newline_nor_an_exit_fd(daemon):
    with producing(b"abc", b"0") as keys:
        assert_whole(daemon.get(**keys), b"abc")
    with producing(b"abc", b"1") as keys:
        assert_whole(daemon.get(keys["source"]), b"abc")


@pytest.mark.parametrize(("command", "curl_status"), [("seq 5", 0), ("seq 5; false", 18)])
def test_curl_tells_a_whole_dump_from_a_failed_one(daemon, start_app, command, curl_status):
    argv = ["sh", "-c", f"{command}; echo $? >&2"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as producer:
        app = start_app(daemon, producer.stdout, extra_fds=[producer.stderr], exit_fd=2)
        result = curl(app.url, check=False)
    assert result.returncode in ((0,) if curl_status == 0 else (18, 56)), result.stderr
    assert curl_status or result.stdout == b"1\n2\n3\n4\n5\n"


def test_bytes_leave_as_they_come_and_range_is_ignored(daemon):
    reader, writer = pipe()
    with reader:
        download = daemon.hand_off(reader, request=request_head({"Range": "bytes=2-3"}))
    download.received = read_through(download.browser, b"\r\n\r\n")
    with writer:
        for word in (b"first", b"second"):
            writer.write(word)
            download.received += read_through(download.browser, word)
    assert_whole(download.finish(), b"firstsecond")


def test_a_stalled_client_holds_the_producer_back(daemon):
    reader, writer = pipe()
    with reader:
        download = daemon.stall(reader)
    written = 0
    with writer:
        while written < 64 * MIB and select.select([], [writer], [], 0.3)[1]:
            written += writer.write(bytes(4096))
    assert written < 4 * MIB
    assert_whole(download.finish(), bytes(written))


def test_a_client_that_leaves_a_silent_producer_closes_the_pipe(daemon):
    reader, writer = pipe()
    with reader:
        download = daemon.stall(reader)
    reset(download.browser)
    with writer:
        wait_reader_gone(writer)
    assert daemon.logged(download)["outcome"] == "client_closed"


def test_a_producer_gets_sigpipe_when_the_client_leaves(daemon):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as producer:
        download = daemon.stall(producer.stdout).read(100_000)
        producer.stdout.close()
        download.browser.close()
        assert producer.wait(60) == -13


def test_head_does_not_wait_for_the_producer(daemon):
    reader, writer = pipe()
    with reader:
        assert_whole(daemon.get(reader, request=request_head(method="HEAD")), b"")
    with writer:
        wait_reader_gone(writer)


def test_a_silent_producer_is_not_the_clients_time_out(start_daemon):
    reader, writer = pipe()
    with reader, writer:
        download = start_daemon(send_timeout="200ms").stall(reader)
        time.sleep(0.6)
        writer.write(b"at last")
    assert_whole(download.finish(), b"at last")


@pytest.mark.parametrize("way", WAYS)
def test_a_cancelled_stream_is_visibly_cut(daemon, way):
    with producing(CONTENT) as keys:
        download = daemon.stall(**keys, **WAYS[way]).read(1000)
    assert daemon.control.call("cancel", transfer=download.transfer)["ok"]
    assert_cut(download.finish(), CONTENT)
