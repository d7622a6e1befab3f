"""A control socket that the test answers by hand, for replies that no daemon gives on demand."""

import os
import socket

import msgpack

from tests.support.wait import PATIENCE
from tests.support.wire import PACKET_MAX


class ScriptedDaemon:
    def __init__(self, path):
        self.path = path
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(path))
        self.listener.listen()
        self.listener.settimeout(PATIENCE)
        path.chmod(0o666)
        self.control = None
        self.fds = []

    def accept(self):
        self.hang_up()
        self.control, _ = self.listener.accept()
        self.control.settimeout(PATIENCE)

    def receive(self):
        """The next packet. Its fds are in `fds` until the one after."""
        if self.control is None:
            self.accept()
        self._close_fds()
        packet, self.fds, _, _ = socket.recv_fds(self.control, PACKET_MAX, 128)
        return packet

    def request(self):
        return msgpack.unpackb(self.receive())

    def answer(self, **keys):
        self.control.send(msgpack.packb(keys))

    def accept_request(self, request, transfer=9):
        self.answer(id=request["id"], ok=True, transfer=transfer, status=200, length=1)

    def hang_up(self):
        if self.control is not None:
            self.control.close()
        self.control = None

    def close(self):
        self.hang_up()
        self._close_fds()
        self.listener.close()

    def _close_fds(self):
        while self.fds:
            os.close(self.fds.pop())
