"""Prints how long Client.send() takes. Arguments: "path" or "open", a file, calls, pause in µs."""

import json
import socket
import sys
import time

import offloadd

REQUEST = b"GET /file HTTP/1.1\r\nHost: example.test\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"


def main(how, path, count, pause_us):
    client, times = offloadd.Client(timeout=10), []
    with socket.create_server(("127.0.0.1", 0)) as listener, open(path, "rb") as file:
        for _ in range(int(count)):
            with socket.create_connection(listener.getsockname()) as browser:
                with listener.accept()[0] as connection:
                    time.sleep(int(pause_us) / 1e6)
                    start = time.perf_counter()
                    client.send(connection, path if how == "path" else file, request=REQUEST)
                    times.append((time.perf_counter() - start) * 1e6)
                while browser.recv(1 << 18):
                    pass
    times.sort()
    print(json.dumps({"p50_us": times[len(times) // 2], "p99_us": times[len(times) * 99 // 100]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
