"""offload_readfile() under every host."""

import pytest

from tests.integration.php.php_site import LAST_MODIFIED, SAPIS
from tests.support.files import assert_same, make_file, make_sparse
from tests.support.http import fetch, read_exactly, read_http, request_head
from tests.support.net import SMALL_BUFFER, connect

SEND_SMALL = "$result = offload_readfile(SMALL);"


def test_the_file_is_handed_off(site, files):
    script = site.script("$result = offload_readfile(BIG);")
    response = script.get({"User-Agent": "tester/1"})
    assert (response.status, response.get("Content-Length")) == (200, str(len(files.big)))
    assert response.get("Content-Type") == "application/octet-stream"
    assert response.get("Last-Modified") == LAST_MODIFIED
    for name in ("X-Accel-Buffering", "Status", "Content-Disposition"):
        assert response.get(name) is None
    assert_same(response.body, files.big)

    note, line = script.note(), script.logged()
    assert (note["result"], note["warning"]) == (len(files.big), None)
    assert note["last"] == {
        "offloaded": True,
        "reason": None,
        "message": None,
        "status": 200,
        "transfer": line["transfer"],
    }
    assert (line["outcome"], line["user_agent"]) == ("complete", "tester/1")
    assert line["peer"] == "127.0.0.1"


def test_ranges_conditionals_and_head_need_no_code(site, files):
    script = site.script(SEND_SMALL)
    etag = script.get().get("ETag")
    for headers, status, body in [
        ({"Range": "bytes=900-1999"}, 206, files.small[900:]),
        ({"Range": "bytes=500-", "If-Range": etag}, 206, files.small[500:]),
        ({"Range": "bytes=500-", "If-Range": '"old"'}, 200, files.small),
        ({"Range": "bytes=1000-"}, 416, b""),
        ({"If-None-Match": etag}, 304, b""),
        ({"If-Modified-Since": LAST_MODIFIED}, 304, b""),
        ({"If-Match": '"old"'}, 412, b""),
    ]:
        response = script.get(headers)
        assert (response.status, response.whole, response.body) == (status, True, body), headers
        assert script.note()["last"]["status"] == status
        assert script.note()["last"]["offloaded"]

    assert script.get({"Range": "bytes=0-9,500-509"}).parts() == [
        ("bytes 0-9/1000", files.small[:10]),
        ("bytes 500-509/1000", files.small[500:510]),
    ]
    head = script.get(method="HEAD")
    assert (head.status, head.get("Content-Length"), script.note()["result"]) == (200, "1000", 0)


@pytest.mark.parametrize("headers", [{}, {"Range": "bytes=0-0"}, {"If-None-Match": '"v2"'}])
def test_everything_the_script_set_arrives(site, headers):
    script = site.script("""
        session_start();
        setcookie('a', '1');
        setcookie('b', '2');
        header('ETag: "v2"');
        header('Access-Control-Allow-Origin: *');
        header_register_callback(fn() => header('X-Late: yes'));
        offload_readfile(SMALL, ['headers' => ['X-Option' => 'yes']]);
    """)
    response = script.get(headers)
    cookies = [cookie.partition("=")[0] for cookie in response.all("Set-Cookie")]
    assert cookies == ["PHPSESSID", "a", "b"]
    assert response.get("ETag") == '"v2"'
    # Apache keeps only the fields it knows on a 304.
    if (site.host, response.status) != ("apache-fpm", 304):
        assert response.get("Access-Control-Allow-Origin") == "*"
        assert (response.get("X-Late"), response.get("X-Option")) == ("yes", "yes")
    assert script.note()["last"]["offloaded"]


@pytest.mark.parametrize(
    "code",
    ["http_response_code(404);", "header('HTTP/1.1 404 Not Found');", "header('Status: 404');"],
)
def test_another_status_is_sent_as_it_is(sapi, files, code):
    response = sapi.script(code + SEND_SMALL).get({"Range": "bytes=0-0"})
    assert (response.status, response.body, response.get("Status")) == (404, files.small, None)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("", "text/plain"),
        ("header('Content-Type: application/pdf');", "application/pdf"),
        ("header('Content-type: text/html; charset=UTF-8');", "text/html"),
    ],
)
def test_only_the_apps_own_content_type_counts(sapi, code, expected):
    assert sapi.script(code + SEND_SMALL).get().get("Content-Type").split(";")[0] == expected


def test_options(sapi, files):
    script = sapi.script("""offload_readfile(SMALL, [
        'filename' => 'résumé (v2).pdf', 'disposition' => 'inline', 'range' => [100, 50],
        'status' => 201, 'peer' => '192.0.2.7', 'tags' => ['user' => 42, 'plan' => 'free'],
        'headers' => [['Link', '<a>'], ['Link', '<b>']], 'policy' => ['io' => 'buffered'],
    ]);""")
    response = script.get()
    assert (response.status, response.body) == (201, files.small[100:150])
    assert response.get("Content-Type") == "application/pdf"
    assert response.get("Content-Disposition").startswith("inline; ")
    assert response.get("Content-Disposition").endswith("r%C3%A9sum%C3%A9%20%28v2%29.pdf")
    assert response.all("Link") == ["<a>", "<b>"]
    line = script.logged()
    assert (line["peer"], line["tags"]) == ("192.0.2.7", {"user": "42", "plan": "free"})


def test_the_script_goes_on_and_its_output_is_dropped(site, files):
    script = site.script("""
        offload_readfile(SMALL);
        echo str_repeat('x', 1 << 20);
        while (@ob_end_flush());
        flush();
        if (function_exists('fastcgi_finish_request')) fastcgi_finish_request();
        $result = [connection_status(), headers_sent(), @offload_readfile(SMALL)];
    """)
    for get in (script.get, script.get_without_daemon):
        assert get().body == files.small
        assert script.note()["result"] == [0, True, False]
        assert "already been sent" in script.note()["warning"]


@pytest.mark.parametrize("host", SAPIS)
@pytest.mark.parametrize("before", ["", "ob_clean();", "ob_end_clean();", "ob_start();"])
def test_a_stray_bom_and_output_compression_change_nothing(own_site, files, host, before):
    site = own_site(host, {"zlib.output_compression": "On"})
    script = site.script(f'echo "\\xEF\\xBB\\xBF"; {before} {SEND_SMALL}')
    for get in (script.get, script.get_without_daemon):
        response = get({"Accept-Encoding": "gzip"})
        assert (response.get("Content-Encoding"), response.body) == (None, files.small)
        assert script.note()["last"]["offloaded"] == (get == script.get)


def test_the_apps_own_content_encoding_stays(sapi):
    script = sapi.script("header('Content-Encoding: br');" + SEND_SMALL)
    assert script.get({"Accept-Encoding": "gzip, br"}).get("Content-Encoding") == "br"


def test_the_session_is_saved_and_unlocked_first(sapi):
    download = sapi.script("""
        session_id('user' . $_GET['note']);
        session_start();
        $_SESSION['downloads'] = 7;
        offload_readfile(BIG);
        $saved = fopen(session_save_path() . '/sess_' . session_id(), 'r');
        $result = [flock($saved, LOCK_EX | LOCK_NB), fread($saved, 100)];
    """)
    page = sapi.script("session_start(); echo $_SESSION['downloads'];")
    with connect(sapi.port, SMALL_BUFFER) as slow:
        slow.sendall(request_head(target=download.target()))
        read_exactly(slow, 1)
        assert download.note()["result"] == [True, "downloads|i:7;"]
        assert page.get({"Cookie": f"PHPSESSID=user{download.latest}"}).body == b"7"


def test_output_from_a_session_handler_does_not_start_the_response(sapi, files):
    script = sapi.script(
        """
        session_set_save_handler(new class extends SessionHandler {
            function close(): bool { echo 'noise'; return parent::close(); }
        });
        session_start();
        ob_end_clean();
        """
        + SEND_SMALL
    )
    response = script.get()
    assert (response.body, response.get("Content-Type").split(";")[0]) == (
        files.small,
        "text/plain",
    )
    assert script.note()["last"]["offloaded"]


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        ("offload_readfile(FILES . '/missing')", "No such file"),
        ("offload_readfile(FILES)", "directory"),
        ("offload_readfile(SMALL, ['range' => [1001, 1]])", "range"),
        ("offload_readfile(SMALL, ['policy' => ['io' => 'mmap']])", "sendfile"),
        ("offload_readfile(SMALL, ['headers' => ['A' => \"b\\r\\nC: d\"]])", ""),
        ("offload_zip(['../up' => SMALL])", "../up"),
        ("offload_zip(['a' => FILES . '/missing'])", "No such file"),
        ("ini_set('open_basedir', dirname(__DIR__)) ?: offload_readfile(SMALL)", "not permitted"),
    ],
)
def test_after_a_failure_the_app_sends_its_own_page(sapi, call, warning):
    script = sapi.script(f"echo 'no '; $result = {call}; http_response_code(404); echo 'file';")
    response = script.get()
    assert (response.status, response.body) == (404, b"no file")
    assert response.get("Content-Type").startswith("text/html")
    note = script.note()
    assert (note["result"], note["last"]["offloaded"]) == (False, False)
    assert warning in note["warning"]


@pytest.mark.parametrize(
    "failure", ["throw new Exception('no')", "str_repeat('x', 1 << 40)"], ids=["thrown", "fatal"]
)
def test_a_failing_header_callback_gives_an_error_page(sapi, failure):
    response = sapi.script(f"header_register_callback(fn() => {failure}); {SEND_SMALL}").get()
    assert (response.status, response.body) == (500, b"")


def test_a_file_unlinked_at_once_arrives_whole(sapi, files):
    script = sapi.script("""
        copy(BIG, $path = __DIR__ . '/once.bin');
        offload_readfile($path);
        $result = unlink($path);
    """)
    assert_same(script.get().body, files.big)
    assert script.note()["result"]


def test_empty_and_huge_files(sapi, files):
    make_file(files.directory / "empty", 0)
    make_sparse(files.directory / "huge", 5 << 30, {4 << 30: b"mark"})
    empty = sapi.script("offload_readfile(FILES . '/empty');").get({"Range": "bytes=0-"})
    assert (empty.status, empty.get("Content-Length")) == (200, "0")
    huge = sapi.script("offload_readfile(FILES . '/huge');")
    for get in (huge.get, huge.get_without_daemon):
        assert get({"Range": "bytes=4294967296-4294967299"}).body == b"mark"


def test_odd_requests_are_still_handed_off(site, files):
    script = site.script(SEND_SMALL)
    agent = {"User-Agent": 'x" 200 "y\t\xff' + "z" * 4000}
    requests = [("GET", "", "1.0"), ("PROPFIND", "&q=%ff|{}", "1.1")]
    requests += [] if site.host == "builtin" else [("EXPORT", "", "1.1")]
    for method, suffix, version in requests:
        response = fetch(site.port, script.target() + suffix, agent, method, version)
        assert (response.status, response.body) == (200, files.small)
        assert script.note()["last"]["offloaded"]


def test_an_unread_request_body_does_not_stall_the_download(site, files):
    script = site.script("offload_readfile(BIG);")
    body = b"x" * 900_000
    with connect(site.port) as connection:
        head = request_head({"Content-Length": len(body)}, "PUT", script.target())
        connection.sendall(head + body)
        assert_same(read_http(connection).body, files.big)
    assert script.note()["last"]["offloaded"]
