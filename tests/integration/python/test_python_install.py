"""The examples, and the package installed outside the checkout."""

import io
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.integration.python.sites import CONTENT, PACKAGE, command
from tests.support.build import program
from tests.support.files import assert_same, make_file
from tests.support.http import fetch
from tests.support.net import free_port


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def serve(workdir, daemon, start_server):
    make_file(workdir / "files/folder/file.bin", len(CONTENT))
    shutil.copytree(PACKAGE / "examples", workdir / "examples")
    env = {"OFFLOADD_SOCKET": daemon.socket_path, "FILES": workdir / "files", "HOME": workdir}

    def start(argv, port, pythonpath=PACKAGE):
        return start_server(
            argv, port, env=env | {"PYTHONPATH": pythonpath}, cwd=workdir / "examples"
        )

    return start


def handed_off(daemon, port, target):
    """The examples keep the default time-out, which a loaded machine may miss now and then."""

    def attempt():
        assert_same(fetch(port, target).body, CONTENT)
        return daemon.log()

    return daemon.server.wait_for(attempt, "a hand-off")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_serves_a_download(origin, workdir, daemon, serve):
    checkout, python = workdir / "checkout", workdir / "venv/bin/python"
    source = checkout / "client-libs/python"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", workdir, source)
        (what,) = workdir.glob("offloadd-*-py3-none-any.whl")
    else:
        git = [
            program("git"),
            "-C",
            checkout,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.test",
        ]
        for words in ("init", "add .", "commit -m test"):
            run(*git, *words.split())
        what = f"git+file://{checkout}#subdirectory=client-libs/python"
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", workdir / "venv")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--ignore-installed"]
    run(python, "-m", "pip", "install", *offline, what)
    shutil.rmtree(checkout)
    assert list(workdir.glob("venv/lib/*/site-packages/offloadd/py.typed"))

    port = free_port()
    serve([python, *command("gunicorn", port, "flask_app:application")[1:]], port, "")
    assert handed_off(daemon, port, "/files/folder/file.bin")
    with zipfile.ZipFile(io.BytesIO(fetch(port, "/zip/folder").body)) as archive:
        assert_same(archive.read("file.bin"), CONTENT)
    with tarfile.open(fileobj=io.BytesIO(fetch(port, "/tar/folder").body)) as archive:
        assert_same(archive.extractfile("./file.bin").read(), CONTENT)


def test_starlette_example(daemon, serve):
    port = free_port()
    server = serve(command("uvicorn", port, "starlette_app:application"), port)
    assert handed_off(daemon, port, "/files/folder/file.bin")
    server.wait_output(f"complete after {len(CONTENT)} bytes")


def test_socket_example_with_and_without_the_daemon(workdir, daemon, serve):
    port = free_port()
    server = serve(
        [sys.executable, "socket_server.py", workdir / "files/folder/file.bin", port], port
    )
    assert handed_off(daemon, port, "/")
    daemon.stop()

    def falls_back():
        """After a missed time-out the reason is `backoff` for a while."""
        assert_same(fetch(port).body, CONTENT)
        return "unavailable" in server.output()

    server.wait_for(falls_back, "the daemon to be missed")
