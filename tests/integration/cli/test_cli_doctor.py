"""`offloadd doctor`. Network settings are spoiled only in a namespace of the test's own."""

import os
import re
import subprocess

import pytest

from tests.support.build import program
from tests.support.command import offloadd
from tests.support.files import KIB, MIB, make_file
from tests.support.process import as_user, needs_root

FINDING = re.compile(
    r"^(ok|n/a|warn|FAIL) +(.+?): (.*)(?:\n +effect: (.+)\n +remedy: (.+))?", re.MULTILINE
)

SPOIL = """
sysctl -qw net.ipv4.tcp_wmem="4096 16384 65536" net.core.somaxconn=128
sysctl -qw net.ipv4.tcp_slow_start_after_idle=1 net.ipv4.tcp_notsent_lowat=1024
sysctl -qw net.ipv4.tcp_congestion_control=reno
ip link add nic0 txqueuelen 10 type veth peer name nic1
ip link set nic0 up
ethtool -K nic0 tso off gso off >/dev/null
"""
SPOILED = {
    *("net.ipv4.tcp_wmem", "net.core.somaxconn", "net.ipv4.tcp_slow_start_after_idle"),
    *("net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_congestion_control"),
    *("nic0 tso", "nic0 gso", "nic0 txqueuelen"),
}


def findings(text):
    """By subject: (verdict, what was seen, remedy)."""
    found = {match[2]: (match[1], match[3], match[5]) for match in FINDING.finditer(text)}
    for verdict, _, remedy in found.values():
        assert bool(remedy) == (verdict in ("warn", "FAIL")), text
    return found


def examine_after(script, daemon, namespace="--net"):
    unshare = [program("unshare"), namespace]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs the privilege to make a namespace")
    wrapper = [*unshare, "sh", "-ec", f'PATH=$PATH:/usr/sbin:/sbin\n{script}\nexec "$@"', "sh"]
    result = offloadd("doctor", "--socket", daemon.socket_path, wrapper=wrapper)
    assert result.returncode == 0, result
    return findings(result.stdout)


def test_a_real_hand_off_and_every_item(start_daemon, workdir):
    daemon = start_daemon(limit_rate="1k", fd_limit=1000)
    make_file(workdir / "files/a/f", 100 * KIB)
    result = daemon.cli("doctor", workdir / "files")
    found = findings(result.stdout)

    assert result.returncode == 0, result.stdout
    assert found["hand-off"][1].endswith("arrived intact over TCP")
    assert [(line["outcome"], line["bytes"]) for line in daemon.wait_log()] == [("complete", 65536)]
    assert found["open files"][:2] == ("warn", "1000 for the daemon")
    assert f"{workdir}/files/a/f" in found["direct I/O"][1]
    assert {"net.core.wmem_max", "net.core.netdev_max_backlog", "huge pages"} < set(found)


def test_an_absent_daemon_and_path_fail_and_the_rest_is_examined(workdir):
    result = offloadd("doctor", workdir / "none", "--socket", workdir / "s")
    found = findings(result.stdout)
    assert result.returncode == 1
    assert (found["daemon"][0], found["direct I/O"][0]) == ("FAIL", "FAIL")
    assert "retransmits" in found


def test_a_full_daemon_fails_the_hand_off(start_daemon, workdir):
    daemon = start_daemon(max_transfers=1)
    make_file(workdir / "f", MIB)
    daemon.stall(workdir / "f")
    verdict, seen, _ = findings(daemon.cli("doctor").stdout)["hand-off"]
    assert (verdict, seen[:5]) == ("FAIL", "busy:")
    assert findings(daemon.cli("doctor").stdout)["capacity"][0] == "warn"


@needs_root
@pytest.mark.parametrize(("mode", "verdict"), [("0666", "warn"), ("0600", "warn"), ("0660", "ok")])
def test_socket_permissions(start_daemon, mode, verdict):
    daemon = start_daemon(socket_mode=mode, socket_group=23457)
    os.chmod(daemon.directory, 0o700)
    found = findings(daemon.cli("doctor").stdout)
    assert found["socket"][0] == verdict
    if verdict == "ok":
        assert found["socket directory"][2] == f"chmod o+x {daemon.directory}"


@needs_root
def test_an_apps_user_can_try_a_hand_off(start_daemon):
    result = start_daemon(uid=23456).cli("doctor", **as_user(23457))
    assert (result.returncode, findings(result.stdout)["hand-off"][0]) == (0, "ok")


def test_bad_network_settings_are_found_and_their_remedies_work(daemon):
    found = examine_after(SPOIL, daemon)
    assert {found[subject][0] for subject in SPOILED} == {"warn"}
    assert found["hand-off"][1].endswith("over a socket pair")

    # Which other algorithms a namespace may choose depends on the host.
    mendable = SPOILED - {"net.ipv4.tcp_congestion_control"}
    remedies = "".join(found[subject][2] + "\n" for subject in sorted(mendable))
    found = examine_after(SPOIL + remedies, daemon)
    assert {found[subject][0] for subject in mendable} == {"ok"}


def test_dropped_packets_are_found(daemon):
    # The other end takes no packet this large, so each is dropped.
    script = """
    ip link add nic0 type veth peer name nic1 mtu 100
    ip link set nic0 up; ip link set nic1 up
    ip address add 192.0.2.1/24 dev nic0
    ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev nic0
    bash -c 'for _ in {1..50}; do printf %1000s > /dev/udp/192.0.2.2/9; done'
    """
    assert examine_after(script, daemon)["nic0 drops"][0] == "warn"


def test_the_kernels_counters_are_judged(daemon, workdir):
    files = {
        "/proc/vmstat": "allocstall_normal 90\nallocstall_movable 30\npgscan_kswapd 1000\n"
        "pgscan_direct 500\npgscan_direct_throttle 7\n",
        "/proc/meminfo": "HugePages_Total:       0\nHugePages_Free:        0\n",
    }
    (workdir / "snmp").write_text(
        "Ip: A\nIp: 1\nTcp: MaxConn OutSegs RetransSegs\nTcp: -1 20000 900\n"
    )
    script = f"mount -t tmpfs none /sys/kernel/mm\nmount --bind {workdir} /proc/$$/net\n"
    for number, (path, text) in enumerate(files.items()):
        (workdir / str(number)).write_text(text)
        script += f"mount --bind {workdir}/{number} {path}\n"
    found = examine_after(script, daemon, "--mount")
    assert found["retransmits"][:2] == ("warn", "900 for 20000 segments sent")
    assert found["direct reclaim"][1].startswith("120 stalls; 500 pages")
    assert found["direct reclaim"][0] == found["huge pages"][0] == "warn"
