import os
import subprocess

import pytest

from tests.support.build import BUILD


@pytest.fixture
def install(workdir):
    """install(prefix, staged=False) runs `cmake --install`, and gives where the files are."""

    def run(prefix=workdir / "prefix", staged=False):
        # Without DESTDIR, the PHP extension would go to the system's own directory.
        flags = [] if staged else ["--component", "daemon"]
        destination = str(workdir / "stage") if staged else ""
        argv = ["cmake", "--install", BUILD, "--prefix", prefix, *flags]
        subprocess.run(argv, env=os.environ | {"DESTDIR": destination}, check=True)
        return workdir / "stage" if staged else prefix

    return run
