"""One accepted hand-off, seen from the browser's end."""

from tests.support.http import Response, parse_fastcgi, parse_http, read_exactly, read_to_end


class Download:
    """`keys` are those of the request, which say how the response is framed."""

    def __init__(self, browser, accepted, keys):
        self.browser = browser
        self.accepted = accepted
        self.transfer = accepted["transfer"]
        self.keys = keys
        self.received = b""

    def read(self, count):
        """Takes `count` more bytes off the wire."""
        self.received += read_exactly(self.browser, count)
        return self

    def acknowledge(self):
        """Sends a byte to carry the ACK of what has arrived, which TCP might else delay."""
        self.browser.sendall(b"\n")
        return self

    def finish(self):
        """Reads to the end, closes, and returns the Response."""
        with self.browser:
            rest, ended = read_to_end(self.browser)
        self.received += rest
        return self.parse(ended)

    def parse(self, ended):
        method = "HEAD" if self.keys.get("request", b"").startswith(b"HEAD ") else "GET"
        framing = self.keys.get("framing", "http")
        if framing == "fastcgi":
            return parse_fastcgi(self.received, method, self.keys.get("fastcgi_id", 1))
        if framing == "body":
            whole = ended and self.accepted["length"] in (None, len(self.received))
            return Response(self.accepted["status"] or 200, body=self.received, whole=whole)
        return parse_http(self.received, method, ended)
