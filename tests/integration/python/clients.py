"""A control socket that a test answers by hand, and both clients behind one blocking face."""

import asyncio
import os
import socket

import msgpack

import offloadd
from tests.support.wait import PATIENCE

ACCEPTED = {"id": 1, "ok": True, "transfer": 9, "status": 200, "length": 10}


class ScriptedDaemon:
    def __init__(self, path):
        self.path = str(path)
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.settimeout(PATIENCE)
        self.listener.bind(self.path)
        self.listener.listen()
        self.peer = None

    def take_request(self):
        """(the keys, how many fds came with them)."""
        self.peer, _ = self.listener.accept()
        packet, fds, _, _ = socket.recv_fds(self.peer, 1 << 17, 253)
        for fd in fds:
            os.close(fd)
        return msgpack.unpackb(packet), len(fds)

    def say(self, *messages):
        for message in messages:
            self.peer.send(message if isinstance(message, bytes) else msgpack.packb(message))

    def close(self):
        self.listener.close()
        if self.peer:
            self.peer.close()


class Blocking(offloadd.Client):
    @staticmethod
    def wait(transfer, timeout=PATIENCE):
        return transfer.wait(timeout)


class Awaiting(offloadd.AsyncClient):
    def send(self, *arguments, **keys):
        return asyncio.run(super().send(*arguments, **keys))

    @staticmethod
    def wait(transfer, timeout=PATIENCE):
        return asyncio.run(transfer.wait(timeout))
