import shutil

import pytest

from tests.integration.clib.app import App
from tests.integration.clib.scripted import ScriptedDaemon
from tests.support.build import built
from tests.support.files import KIB, make_file


@pytest.fixture
def start_app(workdir, start_server, cleanup):
    """start_app(wrapper=(), **options of Server) gives an App."""

    def start(wrapper=(), **options):
        driver = built("tests/clib-driver")
        if "uid" in options:  # The checkout may lie where that user cannot look.
            driver = shutil.copy(driver, workdir)
        app = App(lambda stdin: start_server([*wrapper, driver], stdin=stdin, **options))
        cleanup.callback(app.close)
        return app

    return start


@pytest.fixture
def app(start_app):
    return start_app()


@pytest.fixture
def scripted(workdir, cleanup):
    daemon = ScriptedDaemon(workdir / "scripted.sock")
    cleanup.callback(daemon.close)
    return daemon


@pytest.fixture
def path(workdir):
    """A file that spans several of the fallback's blocks and FastCGI records."""
    make_file(workdir / "report.pdf", 300 * KIB + 7, mtime=1704189600)
    return workdir / "report.pdf"
