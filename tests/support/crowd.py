"""Many slow downloads at once, paced by the test rather than by a clock."""

from tests.support.files import assert_same
from tests.support.http import parse_http, read_exactly, read_to_end, request_head
from tests.support.net import SMALL_BUFFER, connect


class SlowDownloads:
    """Requests `target` from a loopback port `count` times, reading one byte of each response.

    The rest stays unread until finish(), so a server that sends the file by itself is stuck
    meanwhile, provided that the file outgrows the socket buffers (4 MiB by default).
    """

    def __init__(self, address, target, count, headers=None):
        self.downloads = []
        request = request_head({"Connection": "close"} | (headers or {}), target=target)
        for _ in range(count):
            connection = connect(address, 4 * SMALL_BUFFER)
            connection.sendall(request)
            self.downloads.append((connection, read_exactly(connection, 1)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection, _first in self.downloads:
            connection.close()

    def finish(self, content):
        """Reads them all, and fails unless each is a whole 200 with exactly `content`."""
        for connection, first in self.downloads:
            with connection:
                rest, ended = read_to_end(connection)
            response = parse_http(first + rest, ended=ended)
            assert (response.status, response.whole) == (200, True), response
            assert_same(response.body, content)
