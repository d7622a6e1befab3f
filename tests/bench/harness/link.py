"""A network slower than loopback: a shaped veth pair between two new network namespaces."""

import subprocess

from tests.support.build import program
from tests.support.process import Server

SERVER_ADDRESS = "192.0.2.1"
CLIENT_ADDRESS = "192.0.2.2"


def can_shape():
    return (
        subprocess.run([program("unshare"), "--net", "true"], capture_output=True).returncode == 0
    )


def _namespace(bench):
    """The pid of a process that keeps a new namespace alive."""
    argv = [program("unshare"), "--net", "sh", "-c", "echo ready && exec sleep infinity"]
    holder = bench.enter_context(Server(argv, bench.new_path("namespace")))
    holder.wait_output("ready")
    return holder.pid


def _run(wrapper, command):
    name, *words = command.split()
    subprocess.run([*wrapper, program(name), *words], check=True)


def shaped_link(bench, rate):
    """Options for (Bench.app, Load) that put them at its two ends. `rate` is in tc's units."""
    pids = [_namespace(bench), _namespace(bench)]
    server, client = ([program("nsenter"), f"--target={pid}", "--net"] for pid in pids)
    _run(server, f"ip link add wire type veth peer name wire netns {pids[1]}")
    for end, address in ((server, SERVER_ADDRESS), (client, CLIENT_ADDRESS)):
        _run(end, f"ip address add {address}/24 dev wire")
        _run(end, "ip link set wire up")
    _run(server, f"tc qdisc add dev wire root tbf rate {rate} burst 256k latency 20ms")
    return [{"wrapper": end, "address": SERVER_ADDRESS} for end in (server, client)]
