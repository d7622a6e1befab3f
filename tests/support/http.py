"""Strict readers of HTTP and FastCGI responses, which tell a whole one from one cut short."""

import re
import struct
from dataclasses import dataclass, field

from tests.support.net import connect

FCGI_END_REQUEST = 3
FCGI_STDOUT = 6
FIELD = re.compile(r"([!#$%&'*+.^_`|~0-9A-Za-z-]+):[ \t]*([^\x00-\x08\x0a-\x1f\x7f]*)")


def request_head(headers=None, method="GET", target="/", version="1.1"):
    """`headers` is a dict. Text stands for bytes, as Latin-1."""
    fields = {"Host": "example.test"} | (headers or {})
    lines = [f"{method} {target} HTTP/{version}", *(f"{n}: {v}" for n, v in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


@dataclass
class Response:
    status: int | None = None  # None: no whole head arrived
    headers: list = field(default_factory=list)
    body: bytes = field(default=b"", repr=False)
    whole: bool = False  # False: a client can tell that it was cut short

    def all(self, name):
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def get(self, name):
        values = self.all(name)
        assert len(values) <= 1, f"{name} is repeated: {values}"
        return values[0] if values else None

    def parts(self):
        """[(Content-Range, bytes)] of a multipart/byteranges body."""
        kind, _, boundary = self.get("Content-Type").partition("; boundary=")
        assert kind == "multipart/byteranges"
        preamble, *parts, end = (b"\r\n" + self.body).split(b"\r\n--" + boundary.encode())
        assert preamble in (b"", b"\r\n")
        assert end in (b"--", b"--\r\n")
        split = [part.partition(b"\r\n\r\n") for part in parts]
        return [
            (Response(headers=_fields(head.decode().split("\r\n")[1:])).get("Content-Range"), data)
            for head, _, data in split
        ]


def _fields(lines):
    matches = [FIELD.fullmatch(line) for line in lines]
    assert all(matches), f"a malformed field among {lines}"
    return [match.groups() for match in matches]


def _parse_chunks(data):
    chunks, at = [], 0
    while (end := data.find(b"\r\n", at)) >= 0:
        assert re.fullmatch(rb"[0-9a-fA-F]+", data[at:end]), f"a bad chunk size at {at}"
        size = int(data[at:end], 16)
        at = end + 2 + size + 2
        chunks.append(data[end + 2 : at - 2])
        if at > len(data):
            break
        assert data[at - 2 : at] == b"\r\n", f"no CRLF after the chunk that ends at {at}"
        if size == 0:
            assert at == len(data), "bytes follow the last chunk"
            return b"".join(chunks), True
    return b"".join(chunks), False


def _with_body(status, lines, rest, method, ended):
    response = Response(status, _fields(lines), rest, ended)
    length = response.get("Content-Length")
    if method == "HEAD" or status in (204, 304):
        assert not rest, "a body where none may be"
        response.whole = True
    elif response.get("Transfer-Encoding") == "chunked":
        assert length is None
        response.body, response.whole = _parse_chunks(rest)
    elif length is not None:
        assert len(rest) <= int(length), f"{len(rest)} bytes follow Content-Length: {length}"
        response.whole = len(rest) == int(length)
    return response


def parse_http(data, method="GET", ended=True):
    """`data` is exactly one response. `ended`: an orderly close came after it."""
    head, found, rest = data.partition(b"\r\n\r\n")
    if not found:
        return Response()
    first, *lines = head.decode("latin-1").split("\r\n")
    match = re.fullmatch(r"HTTP/1\.[01] (\d{3}) .*", first)
    assert match, f"not a status line: {first[:80]!r}"
    return _with_body(int(match[1]), lines, rest, method, ended)


def parse_fastcgi(data, method="GET", request_id=1):
    """The response is whole only if END_REQUEST comes, and no invalid record before it."""
    stdout, at, ended = [], 0, False
    while not ended and at + 8 <= len(data):
        version, kind, record_id, size, padding = struct.unpack_from("!BBHHBx", data, at)
        if version != 1 or kind not in (FCGI_STDOUT, FCGI_END_REQUEST):
            break
        assert record_id == request_id
        if kind == FCGI_STDOUT:
            stdout.append(data[at + 8 : at + 8 + size])
        at += 8 + size + padding
        ended = kind == FCGI_END_REQUEST and at <= len(data)
    head, found, rest = b"".join(stdout).partition(b"\r\n\r\n")
    if not found:
        return Response()
    lines = head.decode("latin-1").split("\r\n")
    status = Response(headers=_fields(lines)).get("Status") or "200"
    response = _with_body(int(status[:3]), lines, rest, method, ended)
    response.whole &= ended
    return response


def read_to_end(connection):
    """(all bytes, whether an orderly close ended them rather than a reset)."""
    pieces = []
    try:
        while piece := connection.recv(1 << 18):
            pieces.append(piece)
    except ConnectionResetError:
        return b"".join(pieces), False
    return b"".join(pieces), True


def read_exactly(connection, count):
    data = bytearray()
    while len(data) < count:
        piece = connection.recv(min(count - len(data), 1 << 18))
        assert piece, f"closed after {len(data)} of {count} bytes"
        data += piece
    return bytes(data)


def read_through(connection, mark):
    """Reads up to the end of `mark`, and no further."""
    data = bytearray()
    while not data.endswith(mark):
        data += read_exactly(connection, 1)
    return bytes(data)


def read_http(connection, method="GET"):
    """Reads one response, and leaves a kept-alive connection at the start of the next."""
    data = bytearray(read_through(connection, b"\r\n\r\n"))
    head = parse_http(bytes(data), "HEAD")
    if method == "HEAD" or head.status in (204, 304):
        return head
    if head.get("Transfer-Encoding") == "chunked":
        size = None
        while size != 0:
            line = read_through(connection, b"\r\n")
            size = int(line, 16)
            data += line + read_exactly(connection, size + 2)
    elif (length := head.get("Content-Length")) is not None:
        data += read_exactly(connection, int(length))
    else:
        rest, ended = read_to_end(connection)
        return parse_http(bytes(data) + rest, method, ended)
    return parse_http(bytes(data), method)


def fetch(address, target="/", headers=None, method="GET", version="1.1"):
    """One request on a new connection to a loopback port or a Unix socket."""
    with connect(address) as connection:
        fields = {"Connection": "close"} | (headers or {})
        connection.sendall(request_head(fields, method, target, version))
        data, ended = read_to_end(connection)
    return parse_http(data, method, ended)
