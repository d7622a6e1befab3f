"""Connection pairs and free ports, all on loopback."""

import select
import socket
import struct

from tests.support.wait import PATIENCE

SMALL_BUFFER = 16 * 1024

_port_holders = []


def tcp_pair(buffer=None, host="127.0.0.1"):
    """(the app's end, the browser's end). A small `buffer` makes a transfer stall early."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as listener:
        browser = socket.socket(family)
        if buffer:
            browser.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
        browser.settimeout(PATIENCE)
        browser.connect(listener.getsockname())
        app, _ = listener.accept()
    if buffer:
        app.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
    return app, browser


def unix_pair(buffer=None):
    """As tcp_pair(), over a Unix stream socket."""
    app, browser = socket.socketpair()
    if buffer:
        app.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
    browser.settimeout(PATIENCE)
    return app, browser


def reset(connection):
    """Closes with a TCP reset."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def readable(connection, timeout=0.0):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(timeout * 1000))


def free_port():
    """It stays bound, so nobody else is given it. A server with SO_REUSEADDR can listen there."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _port_holders.append(holder)
    return holder.getsockname()[1]


def connect(address, buffer=None):
    """Connects to a loopback port, or to a Unix socket's path."""
    is_port = isinstance(address, int)
    connection = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
    if buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
    connection.settimeout(PATIENCE)
    try:
        connection.connect(("127.0.0.1", address) if is_port else str(address))
    except OSError:
        connection.close()
        raise
    return connection


def listening(address):
    try:
        connect(address).close()
    except OSError:
        return False
    return True
