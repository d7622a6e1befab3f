"""A FUSE mount whose operations hang or fail on demand. slow_disk.c is its server."""

import contextlib
import os

import pytest

from tests.integration.daemon.rig.app import run
from tests.support.build import built
from tests.support.process import Server
from tests.support.wait import wait_until


class SlowDisk:
    def __init__(self, backing, directory):
        if os.geteuid() != 0 or not os.access("/dev/fuse", os.R_OK | os.W_OK):
            pytest.skip("needs root's privileges and /dev/fuse")
        self.backing, self.mount, self.gates = backing, directory / "mount", directory / "gates"
        self.mount.mkdir(parents=True)
        self.gates.mkdir()
        argv = [built("bin/slow_disk"), backing, self.gates, self.mount]
        self.server = Server(argv, directory / "output.txt")

    def __enter__(self):
        self.server.wait_for(self.mount.is_mount, "the mount")
        return self

    def __exit__(self, *_):
        self.server.kill_group()
        run("umount", "--lazy", self.mount)

    def path(self, sample):
        return self.mount / sample.path.relative_to(self.backing)

    @contextlib.contextmanager
    def _gate(self, name):
        gate = self.gates / name
        gate.touch()
        try:
            yield
        finally:
            gate.unlink()

    @contextlib.contextmanager
    def hanging(self, operation):
        """Hangs it for all but this process. Gives a function that waits for so many victims."""
        with self._gate(f"hang-{operation}"):
            yield lambda count=1: wait_until(
                lambda: self.victims(operation) >= count, f"{count} to hang in {operation}"
            )

    def victims(self, operation):
        return (self.gates / f"hang-{operation}").stat().st_size

    def failing(self, operation):
        return self._gate(f"fail-{operation}")
