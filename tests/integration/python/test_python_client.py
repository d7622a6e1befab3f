"""Client and AsyncClient against the daemon."""

import asyncio
import gzip
import io
import os
import ssl
import subprocess
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from offloadd import Archive, AsyncClient, Client, DaemonPath, Member, NotOffloaded, Pipe
from tests.support.files import assert_same, make_file, seeded_bytes
from tests.support.http import parse_http, read_http, read_to_end, request_head
from tests.support.net import SMALL_BUFFER, readable, tcp_pair
from tests.support.process import open_fds
from tests.support.wait import PATIENCE, wait_until

CONTENT = seeded_bytes(500_000)


@pytest.fixture
def path(workdir):
    make_file(workdir / "files/a.pdf", len(CONTENT))
    return workdir / "files/a.pdf"


@pytest.fixture
def daemon(start_daemon, path):
    return start_daemon(root=path.parent)


@pytest.fixture
def client(client_class, daemon):
    with client_class(daemon.socket_path, timeout=PATIENCE) as client:
        yield client


def start(client, source, **keys):
    """(the transfer, a function that reads its Response)."""
    app, browser = tcp_pair(SMALL_BUFFER)
    with app:
        transfer = client.send(app, source, **keys)

    def finish():
        with browser:
            data, ended = read_to_end(browser)
        return parse_http(data, ended=ended)

    return transfer, finish


def get(client, source, **keys):
    return start(client, source, **keys)[1]()


def test_every_way_to_name_a_file(client, path):
    with path.open("rb") as file, tempfile.SpooledTemporaryFile(max_size=10) as spooled:
        file.read(5)
        spooled.write(CONTENT[:-7])
        spooled.write(CONTENT[-7:])  # stays in its buffer
        for source in (
            path,
            str(path),
            bytes(path),
            DaemonPath(path),
            file,
            file.fileno(),
            spooled,
        ):
            assert_same(get(client, source).body, CONTENT)
        assert get(client, file).get("Content-Type") == "application/pdf"
        assert file.read(1) == CONTENT[5:6]


def test_keys_reach_the_response_and_the_log(client, daemon, path):
    transfer, finish = start(
        client,
        path,
        range=(100, 1000),
        request=request_head({"Range": "bytes=10-19"}),
        headers={"X-One": "1"},
        filename="résumé.pdf",
        policy={"io": "buffered", "rate": 10**9},
        peer="203.0.113.9",
        tags={"user": "42"},
    )
    response = finish()
    assert (transfer.status, transfer.length, response.body) == (206, 10, CONTENT[110:120])
    assert response.get("X-One") == "1"
    assert "r%C3%A9sum%C3%A9.pdf" in response.get("Content-Disposition")
    line = daemon.logged(transfer.id)
    assert (line["io"], line["peer"], line["tags"]) == ("buffered", "203.0.113.9", {"user": "42"})
    with pytest.raises(RuntimeError, match="notify=True"):
        client.wait(transfer)


def test_group_reaches_the_daemon(client, daemon, path):
    _, finish = start(client, path, policy={"group": "user-42", "group_rate": 10**8})
    wait_until(lambda: [record["group"] for record in daemon.control.transfers()] == ["user-42"])
    assert_same(finish().body, CONTENT)


def test_outcome_can_be_awaited(client, path):
    transfer, finish = start(client, path, notify=True)
    with pytest.raises(TimeoutError):
        client.wait(transfer, 0.01)
    assert_same(get(client, path).body, CONTENT)
    finish()
    assert client.wait(transfer) == client.wait(transfer, 0) == ("complete", len(CONTENT), False)


def test_connection_comes_back_for_keep_alive(client, path):
    app, browser = tcp_pair()
    with app, browser:
        for _ in range(2):
            transfer = client.send(app.fileno(), path, request=request_head(), after="return")
            assert_same(read_http(browser).body, CONTENT)
            assert client.wait(transfer).reusable


def test_bad_input_leaves_the_connection_alone_and_leaks_nothing(client, path, workdir, cleanup):
    os.mkfifo(workdir / "fifo")
    compressed = cleanup.enter_context(gzip.GzipFile(path))
    cases = [
        ("not_found", workdir / "missing", {}),
        ("not_found", Archive([Member("a", path), Member("b", workdir / "missing")]), {}),
        ("forbidden", DaemonPath(__file__), {}),
        ("bad_file", workdir, {}),
        ("bad_file", workdir / "fifo", {}),
        ("bad_file", "a\0b", {}),
        ("bad_file", io.BytesIO(b"abc"), {}),
        ("bad_file", compressed, {}),
        ("bad_file", None, {}),
        ("bad_socket", 99_999, {}),
        ("bad_range", path, {"range": (len(CONTENT), 1)}),
        ("bad_request", path, {"range": (1 << 64, 1)}),
        ("bad_request", path, {"headers": [("A", "b\r\nC: d")]}),
        ("bad_request", path, {"headers": [("A", "b" * 200_000)]}),
        ("bad_request", path, {"tags": {"a": object()}}),
        ("bad_request", Archive(Member(str(n), 0) for n in range(200)), {}),
    ]
    app, browser = map(cleanup.enter_context, tcp_pair())
    before = open_fds(os.getpid())
    for reason, source, keys in cases:
        with pytest.raises(NotOffloaded, match=f"^{reason}: "):
            client.send(app, source, **keys)
    client.close()
    assert len(open_fds(os.getpid())) <= len(before)
    assert not readable(browser)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    secure = context.wrap_socket(app, server_side=True, do_handshake_on_connect=False)
    with secure, pytest.raises(NotOffloaded, match=r"^tls: "):
        client.send(secure, path)


def test_reconnects_after_a_restart_and_a_takeover(client, daemon, path):
    get(client, path)
    daemon.stop()
    daemon.start()
    transfer, finish = start(client, path, notify=True)
    daemon.take_over()
    assert_same(finish().body, CONTENT)
    assert client.wait(transfer).complete
    assert_same(get(client, path).body, CONTENT)
    daemon.stop()
    with pytest.raises(NotOffloaded, match=r"^unavailable: .*start offloadd"):
        client.send(0, path)


def check_windows(client, path, lengths):
    for length in lengths:
        transfer, finish = start(client, path, range=(0, length))
        assert (transfer.length, finish().body) == (length, CONTENT[:length])


def test_threads_and_forks_get_their_own_answers(daemon, path):
    with Client(daemon.socket_path, timeout=PATIENCE) as client:
        get(client, path)
        if not (child := os.fork()):
            try:
                check_windows(client, path, range(1000, 1200))
                os._exit(0)
            finally:
                os._exit(1)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: check_windows(client, path, range(n, 400, 8)), range(8)))
        assert os.waitpid(child, 0)[1] == 0


def test_tasks_get_their_own_answers(daemon, path):
    async def one(client, length):
        app, browser = tcp_pair()
        with app, browser:
            transfer = await client.send(app, path, range=(0, length), notify=True)
            assert read_http(browser).body == CONTENT[:length]
        first, second = await asyncio.gather(transfer.wait(), transfer.wait())
        return transfer.length, first.bytes, second.bytes

    async def many():
        async with AsyncClient(daemon.socket_path, timeout=PATIENCE) as client:
            return await asyncio.gather(*(one(client, length) for length in range(1, 50)))

    assert asyncio.run(many()) == [(length,) * 3 for length in range(1, 50)]


@pytest.mark.parametrize("count", [3, 10_000])
def test_archive_has_the_same_bytes_in_process(client, path, count):
    small = path.with_name("small")
    small.write_bytes(b"abc")
    members = [Member("empty/"), *(Member(f"many/{n}", small) for n in range(count))]
    members += [Member("é", data=b"x", mtime=1), Member("a", path.open("rb"))]
    with Archive(members) as archive:
        response = get(client, archive)
        assert_same(response.body, archive.read())
    assert response.get("ETag") == archive.etag()
    with zipfile.ZipFile(io.BytesIO(response.body)) as unpacked:
        assert (unpacked.testzip(), len(unpacked.namelist())) == (None, count + 3)
    assert members[-1].file.closed


@pytest.mark.parametrize("count", [2, 200])
def test_a_members_path_climbs_from_where_a_link_leads(client, path, count):
    top = path.parent
    make_file(top / "releases/common", 10)
    make_file(top / "common", 20)
    (top / "releases/1").mkdir()
    (top / "current").symlink_to("releases/1")
    with Archive(Member(str(n), top / "current/../common") for n in range(count)) as archive:
        assert_same(get(client, archive).body, archive.read())


@pytest.mark.parametrize(
    ("script", "whole"), [("", True), ("exit 1", False), ("kill -9 $$", False)]
)
def test_pipe_with_its_exit_status(client, path, script, whole):
    pipe = Pipe.run(["sh", "-c", f'cat "$0"; {script}', path], stderr=subprocess.DEVNULL)
    transfer, finish = start(client, pipe, notify=True)
    response = finish()
    assert response.whole == whole
    assert client.wait(transfer).outcome == ("complete" if whole else "file_error")
    assert_same(response.body, CONTENT if whole else CONTENT[: len(response.body)])
