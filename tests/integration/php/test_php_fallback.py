"""Falling back never changes the response."""

import itertools
import os
import subprocess

import pytest

from tests.integration.php.php_site import HTTP_HOSTS, SAPIS, comparable, curl
from tests.support.build import program
from tests.support.files import MIB, assert_same, make_file
from tests.support.http import parse_http, read_exactly, read_to_end, request_head
from tests.support.net import SMALL_BUFFER, connect
from tests.support.php import write_ini

RICH = """
    setcookie('a', '1');
    setcookie('b', '2');
    header('Location: /elsewhere', true, 200);
    header('Content-Length: 5');
    echo 'before';
    $result = offload_readfile(SMALL, ['filename' => 'é.txt']);
    echo 'after';
"""
REQUESTS = [
    ({"Accept-Encoding": "gzip"}, "GET"),
    ({}, "HEAD"),
    ({"Range": "bytes=10-19"}, "GET"),
    ({"Range": "bytes=0-9,500-509"}, "GET"),
    ({"Range": "bytes=1000-"}, "GET"),
    ({"If-None-Match": "*"}, "GET"),
]


def test_without_a_daemon(site):
    script = site.script(RICH)
    for headers, method in REQUESTS:
        handed, handed_note = script.get(headers, method), script.note()
        served, served_note = script.get_without_daemon(headers, method), script.note()
        assert comparable(served) == comparable(handed)
        assert handed_note["last"]["offloaded"]
        assert served_note["last"]["reason"] == "unavailable"
        assert str(site.absent_socket) in served_note["last"]["message"]
        assert served_note["last"]["status"] == handed.status
        assert (served_note["result"], served_note["warning"]) == (handed_note["result"], None)


def test_with_a_busy_daemon(sapi, files, start_daemon):
    full = start_daemon(max_transfers=1)
    full.stall(files.directory / "big.bin")
    script = sapi.script(RICH)
    assert comparable(script.get()) == comparable(script.get(socket=full.socket_path))
    assert script.note()["last"]["reason"] == "busy"


def test_with_a_frozen_daemon(site, daemon):
    script = site.script("ini_set('offload.timeout', '50ms');" + RICH)
    expected = comparable(site.script(RICH).get())
    daemon.freeze()
    assert comparable(script.get(socket=daemon.socket_path)) == expected
    assert script.note()["last"]["reason"] == "timeout"
    daemon.stop()
    assert daemon.log() == []


@pytest.mark.parametrize(
    ("host", "version"), [("nginx", "1.1"), *itertools.product(HTTP_HOSTS, ["1.1", "1.0"])]
)
def test_with_a_frozen_daemon_a_failed_source_is_visibly_cut(shared_site, daemon, host, version):
    script = shared_site(host).script("""
        ini_set('offload.timeout', '50ms');
        $result = offload_passthru('echo half; exit 1');
    """)
    daemon.freeze()
    assert not script.get(socket=daemon.socket_path, version=version).whole
    assert (script.note()["result"], script.note()["last"]["reason"]) == (False, "timeout")


def test_memory_does_not_grow_with_the_file(sapi, files):
    script = sapi.script("ob_start(); offload_readfile(BIG);")
    assert_same(script.get_without_daemon().body, files.big)
    assert script.note()["peak"] < MIB


@pytest.mark.parametrize("host", SAPIS)
def test_the_error_log_says_so_once_in_a_while(own_site, host):
    site = own_site(host)
    script = site.script(RICH)
    for _ in range(5):
        script.get_without_daemon()
    assert site.errors().count("\n") == 1
    assert f"{site.absent_socket}" in site.errors()


@pytest.mark.parametrize(
    ("host", "scheme", "flag", "reason"),
    [
        ("mod_php-tls", "https", "--http1.1", "tls"),
        ("mod_php-h2c", "http", "--http2-prior-knowledge", "http2"),
    ],
)
def test_when_the_socket_carries_tls_or_http2(shared_site, files, host, scheme, flag, reason):
    def fields(response):
        status, found, _, body = comparable(response)
        return status, [field for field in found if field[0] not in ("connection", "server")], body

    plain, site = shared_site("mod_php").script(RICH), shared_site(host)
    script = site.script(RICH)
    for headers, method in REQUESTS:
        options = [f"-H{name}: {value}" for name, value in headers.items()]
        options += ["--head"] if method == "HEAD" else []
        got = curl(flag, "-i", *options, f"{scheme}://127.0.0.1:{site.port}{script.target()}")
        response = parse_http(got.stdout.replace(b"HTTP/2 ", b"HTTP/1.1 ", 1), method)
        assert fields(response) == fields(plain.get(headers, method))
        assert script.note()["last"]["reason"] == reason


def test_a_failed_producer_is_visible_under_tls(shared_site):
    site = shared_site("mod_php-tls")
    script = site.script("offload_passthru('echo half; exit 1');")
    got = curl(f"https://127.0.0.1:{site.port}{script.target()}")
    assert got.stdout == b"half\n"
    assert got.returncode != 0


def test_under_a_sapi_that_we_do_not_know(shared_site, files, workdir):
    site = shared_site("builtin")
    script = site.script(RICH)
    headers = {"Range": "bytes=10-19"}
    expected = script.get(headers)
    request = {
        "REDIRECT_STATUS": "200",
        "REQUEST_METHOD": "GET",
        "SCRIPT_FILENAME": f"{site.root}{script.path}",
        "QUERY_STRING": script.target().partition("?")[2],
        "HTTP_RANGE": headers["Range"],
    }
    env = write_ini(workdir, site.ini) | request
    output = subprocess.check_output([program("php-cgi")], env=env)
    response = parse_http(output.replace(b"Status:", b"HTTP/1.1", 1))
    expected.headers = [
        field for field in expected.headers if field[0] not in ("Host", "Connection")
    ]
    assert comparable(response) == comparable(expected)
    assert script.note()["last"]["reason"] == "unsupported_sapi"


def test_after_output_has_begun_it_is_readfile(sapi, files):
    script = sapi.script("""
        echo 'before';
        ob_end_flush();
        $result = offload_readfile(SMALL);
        echo 'after';
    """)
    assert script.get({"If-None-Match": "*"}).body == b"before" + files.small + b"after"
    assert (script.note()["result"], script.note()["last"]["reason"]) == (1000, "headers_sent")


def test_a_stream_wrapper_is_served_with_ranges(sapi, files):
    script = sapi.script("""
        class Bucket {
            public $context, $file;
            function stream_open($url) {
                $this->file = fopen(stream_context_get_options($this->context)['s3']['dir']
                    . parse_url($url, PHP_URL_PATH), 'r');
                return true;
            }
            function stream_read($count) { echo 'noise'; return fread($this->file, $count); }
            function stream_eof() { return feof($this->file); }
            function stream_stat() { return fstat($this->file); }
        }
        stream_wrapper_register('s3', Bucket::class);
        $context = stream_context_create(['s3' => ['dir' => FILES]]);
        offload_readfile('s3://bucket/medium.bin', ['context' => $context]);
    """)
    whole = script.get()
    assert whole.get("Content-Length") == str(len(files.medium))
    assert_same(whole.body, files.medium)
    assert script.note()["last"]["reason"] == "stream"
    part = script.get({"Range": "bytes=200000-200009"})
    assert (part.status, part.body) == (206, files.medium[200000:200010])


def test_a_stream_that_fails_is_visibly_cut(site):
    script = site.script("""
        class Flaky {
            public $context, $reads = 0;
            function stream_open() { return true; }
            function stream_read() { return $this->reads++ < 20 ? str_repeat('x', 8192) : false; }
            function stream_eof() { return false; }
        }
        stream_wrapper_register('flaky', Flaky::class);
        $result = offload_readfile('flaky://');
    """)
    site.assert_cut(script.get)
    assert script.note()["result"] is False
    assert "cut short" in script.note()["warning"]


def test_a_file_that_shrinks_is_visibly_cut(shared_site, workdir):
    site = shared_site("apache-fpm")
    make_file(workdir / "shrinks", 32 * MIB)
    script = site.script(f"offload_readfile('{workdir}/shrinks');")
    with connect(site.port, SMALL_BUFFER) as connection:
        connection.sendall(request_head(target=script.target(site.absent_socket)))
        first = read_exactly(connection, 1)
        os.truncate(workdir / "shrinks", 16 * MIB)
        rest, ended = read_to_end(connection)
    assert not parse_http(first + rest, ended=ended).whole


@pytest.mark.parametrize("host", ["caddy", "mod_php", "builtin"])
def test_a_client_that_leaves_frees_the_worker(shared_site, files, own_absent_socket, host):
    site = shared_site(host)
    script = site.script("offload_readfile(BIG);")
    pid = site.worker_pid()
    with connect(site.port, SMALL_BUFFER) as connection:
        connection.sendall(request_head(target=script.target(own_absent_socket)))
        read_exactly(connection, 1)
    assert script.note()["last"]["reason"] == "unavailable"
    assert_same(script.get().body, files.big)
    assert site.worker_pid() == pid
