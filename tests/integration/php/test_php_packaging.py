"""The example, and the stub that stands for the extension's interface."""

import hashlib
import io
import re
import tarfile
import zipfile

from tests.support.build import REPO, built, program
from tests.support.files import make_file
from tests.support.http import fetch

EXTENSION = REPO / "client-libs/php"


def test_the_example(daemon, start_server, workdir):
    content = make_file(workdir / "files/a b.bin", 50_000)
    argv = [program("php"), "-n", "-d", f"extension={built('lib/offload.so')}"]
    argv += ["-d", "offload.timeout=30s", "-S", "127.0.0.1:0", EXTENSION / "examples/index.php"]
    env = {"FILES": workdir / "files", "OFFLOADD_SOCKET": daemon.socket_path}
    server = start_server(argv, env=env)
    port = int(server.wait_for(lambda: re.search(r":(\d+)\) started", server.output()))[1])

    assert b'href="/a%20b.bin"' in fetch(port, "/").body
    assert fetch(port, "/..%2Fsecret").status == 404
    assert fetch(port, "/a%20b.bin").body == content
    assert zipfile.ZipFile(io.BytesIO(fetch(port, "/all.zip").body)).read("a b.bin") == content
    with tarfile.open(fileobj=io.BytesIO(fetch(port, "/all.tar.gz").body)) as tar:
        assert tar.extractfile("a b.bin").read() == content
    assert [line["outcome"] for line in daemon.wait_log(3)] == ["complete"] * 3


def test_the_arginfo_was_generated_from_the_stub():
    digest = hashlib.sha1((EXTENSION / "offload.stub.php").read_bytes()).hexdigest()
    assert f"Stub hash: {digest}" in (EXTENSION / "offload_arginfo.h").read_text()
