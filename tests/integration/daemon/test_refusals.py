"""Bad input gets its named error. The connection is untouched, no fd leaks, others go on."""

import os
import socket

import msgpack
import pytest

from tests.integration.daemon.rig.checks import Untouched, assert_refusal, assert_refused
from tests.integration.daemon.rig.sources import assert_whole, pipe
from tests.support.net import tcp_pair
from tests.support.wire import PACKET_MAX

SEND = {"v": 1, "op": "send", "id": 9, "file_fd": 1}
VALID = msgpack.packb(SEND)


@pytest.fixture
def control(daemon, large, small):
    """A control connection, beside a download that must not notice what happens on it."""
    bystander = daemon.stall(large)
    fds = daemon.fd_count()
    yield daemon.control
    daemon.wait_fd_count(fds)
    assert_whole(daemon.get(small), small.content)
    assert_whole(bystander.finish(), large.content)
    daemon.stop()
    assert len(daemon.log()) == 2


def with_pair(key, raw_value):
    return b"\x85" + VALID[1:] + msgpack.packb(key) + raw_value


MALFORMED = {
    "not msgpack": b"\xc1",
    "plain text": b"GET / HTTP/1.1\r\n\r\n",
    "an array": msgpack.packb([1, "send"]),
    "cut short": VALID[:-3],
    "trailing bytes": VALID + b"\0",
    "a repeated key": with_pair("file_fd", b"\x01"),
    "an array that claims 4 billion items": with_pair("x", b"\xdd\xff\xff\xff\xff"),
    "a map that claims 4 billion pairs": b"\xdf\xff\xff\xff\xff",
    "a string that claims 4 GiB": with_pair("x", b"\xdb\xff\xff\xff\xff"),
    "nested 40 deep": with_pair("x", b"\x91" * 40 + b"\x01"),
    "nested 100,000 deep": with_pair("x", b"\x91" * 100_000 + b"\x01"),
    "oversized": msgpack.packb(SEND | {"x": bytes(PACKET_MAX)}),
    "empty": b"",
    "no id": msgpack.packb({"v": 1, "op": "send", "file_fd": 1}),
    "a negative id": msgpack.packb(SEND | {"id": -1}),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_packet(control, small, name):
    with Untouched() as app, open(small, "rb") as file:
        control.post_packet(MALFORMED[name], [app, file])
        reply = control.receive()
        assert_refusal(reply, "bad_request")
        assert reply["id"] in (None, 9)


@pytest.mark.parametrize(
    "keys",
    [
        {"headers": [["X-A", "1\r\nSet-Cookie: x=1"]]},
        {"headers": [["X-A", "1\n"]]},
        {"headers": [["X-A", "1\r"]]},
        {"headers": [["X-A", "1\0"]]},
        {"headers": [["X-A\r\nB", "1"]]},
        {"headers": [["X A", "1"]]},
        {"headers": [["", "1"]]},
        {"headers": [["X-A"]]},
        {"headers": {"X-A": "1"}},
        {"status": 99},
        {"status": 1000},
        {"status": "200"},
        {"range": [0]},
        {"range": [-1, 5]},
        {"file": "a\0b"},
        {"file_fd": 0},
        {"file_fd": 2},
        {"file_fd": 2**32 + 1},
        {"fastcgi_id": 65536, "framing": "fastcgi"},
        {"after": "return", "framing": "fastcgi"},
        {"policy": {"rate": -1}},
        {"tags": {"a": [1]}},
        {"request": b"nonsense\r\n\r\n"},
        {"request": b"GET / HTTP/1.1\r\nHost: a\r\n"},
        {"request": b"GET / HTTP/1.1\r\nA: 1\rB: 2\r\n\r\n"},
        {"request": b"GET / HTTP/1.1\r\nA: 1\r\n folded\r\n\r\n"},
    ],
    ids=repr,
)
def test_a_bad_value(control, small, keys):
    assert_refused(control, "bad_request", small, **keys)


def test_what_this_daemon_does_not_know(control, small):
    assert_refused(control, "unsupported_version", small, v=2)
    assert "teleport" in assert_refused(control, "unsupported", small, require=["teleport"])
    assert_refused(control, "unsupported", small, require=["\x1b[2J\n"])
    with Untouched() as app:
        assert_refusal(control.call("teleport", [app]), "unsupported")


def test_a_window_past_the_end(control, small):
    for window in ([1001, None], [0, 1001], [1000, 1], [2**63 - 1, 2**63 - 1]):
        assert_refused(control, "bad_range", small, range=window)


def test_missing_and_surplus_fds(control, small):
    assert_refusal(control.call("send", file=str(small)), "bad_request")
    assert_refused(control, "bad_request")
    assert_refused(control, "bad_request", file_fd=1)
    with open(small, "rb") as file:
        for surplus in (1, 126, 127, 251):
            assert_refused(control, "bad_request", file, extra_fds=[file] * surplus)
        assert_refused(control, "bad_request", file=str(small), extra_fds=[file])


def test_fds_sent_with_another_op_are_closed(control):
    with Untouched() as app:
        control.call("status", [app])


def test_a_connection_that_is_no_connected_stream(control, small, cleanup):
    packets = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    datagrams = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    others = [socket.socket(), socket.socket(socket.AF_UNIX), small.path.open("rb")]
    listener = socket.create_server(("127.0.0.1", 0))
    for connection in (*packets, *datagrams, *pipe(), *others, listener):
        cleanup.enter_context(connection)
        assert_refusal(control.send(connection, small), "bad_socket")
        assert os.get_blocking(connection.fileno())


def test_a_source_that_is_no_readable_file(control, small, root, cleanup):
    for path, flags in [
        (root, os.O_RDONLY),
        (small, os.O_WRONLY),
        (small, os.O_PATH),
        ("/dev/zero", os.O_RDONLY),
        ("/proc/self/status", os.O_RDONLY),
        ("/sys/devices/system/cpu/online", os.O_RDONLY),
    ]:
        fd = os.open(path, flags)
        cleanup.callback(os.close, fd)
        assert_refused(control, "bad_file", fd)
    reader, writer, app, _ = map(cleanup.enter_context, (*pipe(), *tcp_pair()))
    assert_refused(control, "bad_file", writer)
    assert_refused(control, "bad_file", app)
    assert_refused(control, "bad_range", reader, range=[0, 1])
    assert os.get_blocking(reader.fileno())
