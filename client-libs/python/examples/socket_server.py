"""Answers every request with one file, with no framework.

python3 socket_server.py FILE PORT
"""

import contextlib
import os
import socket
import sys

import offloadd

HEAD_MAX = 64 * 1024


def read_head(connection: socket.socket) -> bytes:
    head = b""
    while b"\r\n\r\n" not in head:
        data = connection.recv(HEAD_MAX - len(head))
        if not data:
            raise ConnectionError("no whole request head")
        head += data
    return head


def send_in_process(connection: socket.socket, path: str) -> None:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n"
            connection.sendall(head.encode())
            connection.sendfile(file)
    finally:
        with contextlib.suppress(OSError):  # the client may have left
            connection.shutdown(socket.SHUT_WR)  # a frozen daemon's queue may hold a copy


def main(path: str, port: str) -> None:
    with offloadd.Client() as client, socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            connection, _ = listener.accept()
            with connection, contextlib.suppress(ConnectionError, socket.timeout):
                connection.settimeout(10)
                try:
                    print(client.send(connection, path, request=read_head(connection)), flush=True)
                except offloadd.NotOffloaded as error:
                    print(error, flush=True)
                    send_in_process(connection, path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
