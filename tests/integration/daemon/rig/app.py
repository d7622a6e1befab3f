"""The least app that real HTTP clients can download from."""

import contextlib
import socket
import subprocess
import threading

from tests.support.build import program
from tests.support.http import read_through
from tests.support.wait import PATIENCE


class App:
    """Answers every request with the same hand-off."""

    def __init__(self, daemon, source=None, **keys):
        self.control, self.source, self.keys = daemon.connect(), source, keys
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/download"
        self.replies = []
        self.thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join(PATIENCE)
        self.listener.close()
        assert all(reply["ok"] for reply in self.replies), self.replies

    def _serve(self):
        while True:
            try:
                connection, _ = self.listener.accept()
            except OSError:
                return
            with connection, contextlib.suppress(ConnectionResetError):
                if connection.recv(1, socket.MSG_PEEK):
                    self._hand_off(connection, read_through(connection, b"\r\n\r\n"))

    def _hand_off(self, connection, request):
        reply = self.control.send(connection, self.source, request=request, **self.keys)
        self.replies.append(reply)


def run(name, *words, check=True, **options):
    argv = [program(name), *map(str, words)]
    result = subprocess.run(argv, capture_output=True, timeout=PATIENCE, **options)
    assert not check or result.returncode == 0, result.stdout[-500:] + result.stderr
    return result


def curl(*words, **options):
    return run("curl", "-q", "--noproxy", "*", "-sS", *words, **options)
