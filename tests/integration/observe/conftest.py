import pytest

from tests.support.files import make_file
from tests.support.net import unix_pair


@pytest.fixture
def small_file(workdir):
    path = workdir / "small.txt"
    make_file(path, 100)
    return path


@pytest.fixture
def serve(small_file):
    """serve(daemon, count, **keys) runs that many whole transfers, and returns their numbers."""

    def run(daemon, count, **keys):
        numbers = []
        for _ in range(count):
            download = daemon.hand_off(small_file, pair=unix_pair(), **keys)
            assert download.finish().whole
            numbers.append(download.transfer)
        return numbers

    return run
