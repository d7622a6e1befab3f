"""The Debian packages, and an installed clone, on a clean Debian under a real systemd."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from tests.deploy.podman import Container, build_image, podman, run
from tests.support.build import REPO
from tests.support.files import MIB, assert_same, make_file, seeded_bytes
from tests.support.wait import wait_until

HERE = Path(__file__).parent
SIZE = 32 * MIB
CONFIG = "/etc/offloadd/offloadd.conf"
INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends"

SEND_BY_PATH = """
import socket, offloadd
app, browser = socket.socketpair()
offloadd.Client().send(app, offloadd.DaemonPath("/srv/index.php"))
app.close()
print(browser.makefile().read())
"""


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    path = tmp_path_factory.mktemp("context")
    shutil.copy(HERE / "site.conf", path)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """What each host has at /srv."""
    path = tmp_path_factory.mktemp("site")
    path.chmod(0o755)
    make_file(path / "files/big", SIZE)
    (path / "index.php").write_text("<?php offload_readfile('/srv/files/big');")
    shutil.copy(REPO / "client-libs/python/examples/flask_app.py", path)
    (path / "main.c").write_text(
        "#include <offload.h>\n"
        "int main(void) { offload_client_free(offload_client_new(0)); return 0; }\n"
    )
    (path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(outside C)\nfind_package(offload REQUIRED)\n"
        "add_executable(main main.c)\ntarget_link_libraries(main offload::offload)\n"
    )
    return path


@pytest.fixture(scope="module")
def packaged_image(context):
    run(REPO / "deploy/debian/build.sh")
    image = build_image("offloadd-check-host", HERE / "hosts.Containerfile", "host", context)
    debs = f"--volume={REPO}/build/debian:/debs:ro"
    download = f"{INSTALL} --download-only -o Dir::Cache::archives=/debs-needed /debs/*.deb"
    container = podman(
        "create", "--network=host", debs, image, "sh", "-ec",
        f"mkdir -p /debs-needed/partial; {download}",
    )  # fmt: skip
    podman("start", "--attach", container)
    podman("commit", container, "offloadd-check-packaged")
    podman("rm", container)
    return "offloadd-check-packaged", debs


@contextlib.contextmanager
def booted(site, image, *flags):
    # SYS_ADMIN lets systemd build the unit's sandbox.
    flags = ["--systemd=always", "--cap-add=SYS_ADMIN", "--network=none", *flags]
    flags += ["--cgroupns=private", f"--volume={site}:/srv:ro"]
    host = Container(podman("run", "--detach", *flags, image, "/lib/systemd/systemd"))
    try:
        wait_until(lambda: host.run("systemctl", "is-active", "nginx", check=False) == "active")
        host.run("systemctl", "is-system-running", "--wait", check=False)
        yield host
    finally:
        print(host.run("journalctl", "--unit=offloadd", check=False))
        podman("rm", "--force", "--time=0", host.name)


def install_packages(host):
    host.sh(f"{INSTALL} --reinstall -o Dir::Cache::archives=/debs-needed /debs/*.deb")


@pytest.fixture
def host(site, packaged_image):
    with booted(site, *packaged_image) as host:
        install_packages(host)
        yield host


def unit(host, name):
    return host.run("systemctl", "show", "--value", f"--property={name}", "offloadd")


def begin_download(host, port=80, target="/"):
    """Returns a function that reads the rest, and checks it."""
    before = host.status()["transfers"]["accepted"]
    finish = host.begin_download(port, target)
    assert host.status()["transfers"]["accepted"] == before + 1
    return lambda: assert_same(finish().body, seeded_bytes(SIZE))


def assert_replaced(host, old):
    new = host.status()
    assert new["pid"] != old
    assert new["transfers"]["active"] == 1
    wait_until(lambda: host.run("pgrep", "-x", "offloadd") == str(new["pid"]), "the old to exit")
    assert (unit(host, "MainPID"), unit(host, "ActiveState")) == (str(new["pid"]), "active")


def assert_outside_programs_build(host):
    host.sh("cc /srv/main.c -o /root/main $(pkg-config --cflags --libs offload); /root/main")
    host.sh("cmake -S /srv -B /root/build; cmake --build /root/build; /root/build/main")


def test_each_package_works_with_no_further_step(host):
    begin_download(host)()

    gunicorn = ["gunicorn", "--chdir=/srv", "--bind=:8080", "flask_app:application"]
    host.run("systemd-run", "--uid=www-data", "--setenv=FILES=/srv/files", *gunicorn)
    begin_download(host, 8080, "/files/big")()

    assert_outside_programs_build(host)
    files = host.run("dpkg", "--listfiles", "offloadd").split()
    assert {"offloadd.8.gz", "offloadd.conf.5.gz", "_offloadd"} <= {Path(f).name for f in files}


def test_the_sandbox_keeps_roots_sections_confinement_and_rotation_working(host):
    settings = "root = /srv\nconfine = on\nmetrics_listen = 127.0.0.1:9180\n"
    settings += "access_log = /var/log/offloadd/access.log\naccess_log_format = json\n"
    settings += "access_log_flush = 10ms\n[path /srv/files]\nio = buffered\n"
    host.sh(f"echo '{settings}' >>{CONFIG}; systemctl reload offloadd")

    process = host.run("cat", f"/proc/{unit(host, 'MainPID')}/status")
    for line in ("Seccomp:\t2", "NoNewPrivs:\t1", "CapBnd:\t0000000000000000"):
        assert line in process
    assert "offload_readfile" in host.run("python3", "-c", SEND_BY_PATH)
    assert host.begin_download(9180, "/healthz")().status == 200

    host.sh("logrotate --force /etc/logrotate.d/offloadd; test -e /var/log/offloadd/access.log.1")
    begin_download(host)()
    log = "/var/log/offloadd/access.log"
    line = wait_until(lambda: host.run("grep", "/srv/files/big", log, check=False))
    assert json.loads(line)["io"] == "buffered"


def test_a_download_outlives_reloads_and_a_package_upgrade(host):
    finish = begin_download(host)
    reload = "systemctl reload offloadd"
    for upgrade in (lambda: host.sh(reload), lambda: install_packages(host)):
        old = host.status()["pid"]
        upgrade()
        assert_replaced(host, old)
    assert "deleted" not in host.sh(
        f"setpriv --reuid offloadd --regid offloadd --clear-groups "
        f"readlink /proc/{unit(host, 'MainPID')}/exe"
    )

    serving = unit(host, "MainPID")
    host.sh(f"echo 'io = fast' >>{CONFIG}; if {reload}; then false; fi")
    install_packages(host)
    assert (unit(host, "MainPID"), unit(host, "NRestarts")) == (serving, "0")
    finish()


@pytest.mark.parametrize("reloads", [0, 2])
def test_stopping_drains(host, reloads):
    finish = begin_download(host)
    for _ in range(reloads):
        host.sh("systemctl reload offloadd")
    host.sh("systemctl stop --no-block offloadd; sleep 2")
    assert unit(host, "SubState") == "stop-sigterm"
    finish()
    wait_until(lambda: unit(host, "ActiveState") == "inactive")
    assert unit(host, "Result") == "success"

    # The socket starts it again.
    begin_download(host)()


def test_the_watchdog_spares_a_successor_until_it_freezes(host):
    folder = "/etc/systemd/system/offloadd.service.d"
    host.sh(
        f"mkdir {folder}; printf '[Service]\nWatchdogSec=3s\nWatchdogSignal=KILL' >{folder}/w.conf;"
        "systemctl daemon-reload; systemctl restart offloadd;"
        "systemctl reload offloadd; systemctl reload offloadd; sleep 7"
    )
    assert unit(host, "NRestarts") == "0"
    host.run("kill", "-STOP", unit(host, "MainPID"))
    wait_until(lambda: unit(host, "NRestarts") == "1", "the watchdog")
    begin_download(host)()


def test_purging_leaves_nothing_running(host):
    host.sh("apt-get purge -y offloadd php-offload python3-offloadd liboffload-dev liboffload0")
    assert host.run("pgrep", "-x", "offloadd", check=False) == ""
    left = "/etc/offloadd /var/log/offloadd /run/offloadd/* /etc/php/*/*/conf.d/*offload*"
    assert host.sh(f"ls -d {left}", check=False) == ""


def test_a_clone_builds_installs_and_serves(context, site):
    run("git", "clone", "--bare", "--no-local", REPO, context / "origin.git")
    image = build_image(
        "offloadd-check-clone", HERE / "hosts.Containerfile", "from-source", context
    )
    with booted(site, image) as host:
        host.sh(
            "systemd-sysusers; systemctl enable --now offloadd;"
            "cp /usr/local/share/offloadd/php/offload.ini /etc/php/*/mods-available/;"
            "phpenmod offload; systemctl restart 'php*-fpm.service'"
        )
        finish, old = begin_download(host), host.status()["pid"]
        host.sh("systemctl reload offloadd")
        assert_replaced(host, old)
        finish()
        assert_outside_programs_build(host)
