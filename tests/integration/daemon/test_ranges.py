"""Range and the conditionals. The § numbers are RFC 9110's."""

import pytest

from tests.integration.daemon.rig.sources import MODIFIED, assert_whole
from tests.support.http import request_head

EARLIER = "Tue, 02 Jan 2024 09:59:59 GMT"
LATER = "Tue, 02 Jan 2024 10:00:01 GMT"


@pytest.fixture
def ask(daemon, small):
    def get(headers, file=small, method="GET", **keys):
        request = request_head(headers, method)
        download = daemon.hand_off(file, request=request, headers=[["ETag", '"v2"']], **keys)
        response = download.finish()
        assert response.whole
        assert download.accepted["status"] == response.status
        assert download.accepted["length"] == len(response.body)
        return response

    return get


@pytest.mark.parametrize("framing", ["http", "fastcgi"])
def test_one_range(ask, small, framing):
    for asked, first, last in [
        ("900-1999", 900, 999),
        ("0-0", 0, 0),
        ("999-", 999, 999),
        ("-1", 999, 999),
        ("-5000", 0, 999),
        ("5-99999999999999999999999", 5, 999),
        ("2000-,10-19", 10, 19),
    ]:
        response = ask({"Range": f"bytes={asked}"}, framing=framing)
        assert_whole(response, small.content[first : last + 1], 206)
        assert response.get("Content-Range") == f"bytes {first}-{last}/1000"


def test_several_ranges(ask, small):
    response = ask({"Range": "bytes=0-9,500-509"})
    assert response.status == 206
    assert response.get("Content-Range") is None
    assert response.parts() == [
        ("bytes 0-9/1000", small.content[:10]),
        ("bytes 500-509/1000", small.content[500:510]),
    ]


def test_32_ranges_are_the_most(ask, large):
    def ranges(count):
        return {"Range": "bytes=" + ",".join(f"{i * 1000}-{i * 1000}" for i in range(count))}

    assert len(ask(ranges(32), large).parts()) == 32
    assert_whole(ask(ranges(33), large), large.content)


def test_ranges_that_are_ignored(ask, small):
    for asked in ("bytes=0-899,100-999", "lines=1-2", "bytes=abc"):
        assert_whole(ask({"Range": asked}), small.content)
    assert_whole(ask({"Range": "bytes=0-9"}, method="POST"), small.content)
    assert ask({"Range": "bytes=5-4"}).status in (200, 416)


def test_an_empty_file_is_never_partial(ask, sample):
    for asked in ("bytes=0-", "bytes=-1"):
        assert_whole(ask({"Range": asked}, sample(0)), b"")


def test_unsatisfiable_ranges(ask):
    for asked in ("bytes=-0", "bytes=1000-1000", "bytes=18446744073709551616-"):
        response = ask({"Range": asked})
        assert (response.status, response.get("Content-Range")) == (416, "bytes */1000")


def test_a_clients_range_applies_inside_the_apps_window(ask, small):
    assert_whole(ask({}, range=[100, 50]), small.content[100:150])
    assert_whole(ask({}, range=[990, None]), small.content[990:])
    assert_whole(ask({}, range=[1000, None]), b"")
    response = ask({"Range": "bytes=-10"}, range=[100, 50])
    assert_whole(response, small.content[140:150], 206)
    assert response.get("Content-Range") == "bytes 40-49/50"


def test_if_range(ask):
    """§13.1.5"""
    cases = {'"v1"': 200, 'W/"v2"': 200, '"v2"': 206, MODIFIED: 206, EARLIER: 200, LATER: 200}
    assert {v: ask({"Range": "bytes=500-", "If-Range": v}).status for v in cases} == cases


def test_conditionals_in_their_order(ask):
    """§13.2.2"""
    for headers, status in [
        ({"If-Match": '"v1", "v2"'}, 200),
        ({"If-Match": "*"}, 200),
        ({"If-Match": 'W/"v2"'}, 412),
        ({"If-Unmodified-Since": MODIFIED}, 200),
        ({"If-Unmodified-Since": EARLIER}, 412),
        ({"If-Match": '"v2"', "If-Unmodified-Since": EARLIER}, 200),
        ({"If-Match": '"v1"', "If-None-Match": '"v2"'}, 412),
        ({"If-None-Match": '"v1", W/"v2"'}, 304),
        ({"If-None-Match": '"v1"', "If-Modified-Since": LATER}, 200),
        ({"If-Modified-Since": MODIFIED}, 304),
        ({"If-Modified-Since": "Tuesday, 02-Jan-24 10:00:00 GMT"}, 304),
        ({"If-Modified-Since": "Tue Jan  2 10:00:00 2024"}, 304),
        ({"If-Modified-Since": EARLIER}, 200),
        ({"If-Modified-Since": "yesterday"}, 200),
        ({"If-None-Match": '"v2"', "Range": "bytes=5000-"}, 304),
    ]:
        for method in ("GET", "HEAD"):
            assert ask(headers, method=method).status == status, (method, headers)


def test_a_revalidation_with_the_daemons_own_etag_is_a_logged_transfer(daemon, small):
    etag = daemon.get(small).get("ETag")
    download = daemon.hand_off(small, request=request_head({"If-None-Match": etag}))
    assert download.finish().get("ETag") == etag
    line = daemon.logged(download)
    assert (line["status"], line["bytes"], line["outcome"]) == (304, 0, "complete")
