"""Sites that all of a process's tests share, since each test brings its own scripts."""

import contextlib
import functools
import tempfile
from pathlib import Path

import pytest

from tests.integration.php.php_site import HOSTS, SAPIS, Files, Site
from tests.support.build import sanitizers
from tests.support.daemon import Daemon

# PHP cannot load a sanitized extension, so such a build has none.
collect_ignore_glob = ["test_*.py"] if sanitizers() else []


@pytest.fixture(scope="session")
def php_home():
    with tempfile.TemporaryDirectory(prefix="offloadd-php-", dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


@pytest.fixture(scope="session")
def files(php_home):
    return Files(php_home / "files")


@pytest.fixture(scope="session")
def php_daemon(php_home, files):
    with Daemon(php_home / "daemon", root=files.directory) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def shared_site(php_home, php_daemon, files):
    """shared_site(host) gives a running Site."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda host: stack.enter_context(Site(php_home / host, host, php_daemon, files))
        )


@pytest.fixture
def own_site(workdir, cleanup, php_daemon, files):
    """own_site(host, ini) gives a Site for this test alone."""
    return lambda host, ini=None: cleanup.enter_context(
        Site(workdir / host, host, php_daemon, files, ini)
    )


@pytest.fixture
def own_absent_socket(workdir):
    """A shared worker may still be backing off from the site's, after an earlier test."""
    return workdir / "absent.sock"


@pytest.fixture(params=HOSTS)
def site(request, shared_site):
    return shared_site(request.param)


@pytest.fixture(params=SAPIS)
def sapi(request, shared_site):
    """For what no front server has a part in."""
    return shared_site(request.param)
