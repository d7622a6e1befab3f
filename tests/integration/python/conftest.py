"""Puts the package on the path, and shares one site per kind of server."""

import contextlib
import sys

import pytest

from tests.integration.python.sites import PACKAGE, Site

sys.path.insert(0, str(PACKAGE))

from tests.integration.python.clients import Awaiting, Blocking, ScriptedDaemon


@pytest.fixture(params=[Blocking, Awaiting])
def client_class(request):
    return request.param


@pytest.fixture
def scripted(workdir):
    with contextlib.closing(ScriptedDaemon(workdir / "scripted.sock")) as daemon:
        yield daemon


@pytest.fixture(scope="package")
def shared_sites():
    sites = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in sites:
                sites[kind] = stack.enter_context(Site(kind))
            return sites[kind]

        yield get


@pytest.fixture
def noisy_site(shared_sites, kind):
    """For a test whose server is expected to log an error."""
    site = shared_sites(kind)
    yield site
    site.worker()  # by then the error has been logged


@pytest.fixture
def site(shared_sites, kind):
    site = shared_sites(kind)
    since = len(site.server.output())
    yield site
    site.assert_quiet(since)
