"""[path] sections, and a new config under load."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.integration.daemon.rig.checks import assert_refusal, assert_refused
from tests.integration.daemon.rig.sources import ENGINES, assert_whole
from tests.support.files import KIB
from tests.support.wait import wait_until

pytestmark = pytest.mark.threaded


def engine_of(daemon, source, **keys):
    download = daemon.hand_off(source, **keys)
    assert download.finish().whole
    return daemon.logged(download)["io"]


def test_path_sections_match_the_real_path_by_whole_components(start_daemon, root, sample):
    daemon = start_daemon(
        config=f"[path {root}/a/b]\nio = directio\n[path {root}/a]\nio = buffered\n"
    )
    engines = {"a/x": "buffered", "a/b/c/x": "directio", "a/bb/x": "buffered", "aa/x": "sendfile"}
    assert {name: engine_of(daemon, sample(100 * KIB, name)) for name in engines} == engines
    (root / "link").symlink_to("a/x")
    assert engine_of(daemon, root / "link") == "buffered"
    assert engine_of(daemon, root / "aa/x", file=f"{root}/a/x") == "sendfile"
    assert engine_of(daemon, root / "a/x", policy={"io": "sendfile"}) == "sendfile"


def test_a_path_section_sets_the_time_out(start_daemon, root, sample):
    daemon = start_daemon(config=f"[path {root}/hasty]\nsend_timeout = 300ms\n")
    patient = sample(500 * KIB)
    waiting = daemon.stall(patient)
    assert daemon.logged(daemon.stall(sample(500 * KIB, "hasty/x")))["outcome"] == "timeout"
    assert_whole(waiting.finish(), patient.content)


def test_a_reload_applies_to_later_transfers(start_daemon, root, large):
    daemon = start_daemon(config="io = buffered\n")
    earlier = daemon.stall(large)
    assert_refused(daemon.control, "forbidden", file=str(large))

    daemon.config_path.write_text(f"io = directio\nroot = {root}\n")
    assert daemon.control.call("reload")["ok"]
    assert engine_of(daemon, None, file=str(large)) == "directio"
    assert_whole(earlier.finish(), large.content)
    assert daemon.logged(earlier)["io"] == "buffered"

    daemon.config_path.write_text("io = sendfile\n")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: engine_of(daemon, large) == "sendfile", "SIGHUP to reload")
    assert_refused(daemon.control, "forbidden", file=str(large))


@pytest.mark.parametrize(
    ("wrong", "named"), [("limit_rat = 1m", "limit_rate"), ("io_threads = 3", "io_threads")]
)
def test_a_wrong_config_leaves_the_old_one(start_daemon, large, wrong, named):
    daemon = start_daemon(config="io = buffered\n")
    daemon.config_path.write_text(f"io = directio\n{wrong}\n")
    daemon.signal(signal.SIGHUP)
    daemon.server.wait_output(named)
    reply = daemon.control.call("reload")
    assert_refusal(reply, "bad_request")
    assert named in reply["message"]
    assert engine_of(daemon, large) == "buffered"


def test_reloads_under_load(start_daemon, root, sample):
    daemon, file = start_daemon(config="", root=root), sample(100 * KIB)
    enough = Event()

    def download(control):
        count = 0
        while not enough.is_set():
            assert_whole(daemon.get(file=str(file), control=control), file.content)
            count += 1
        return count

    with ThreadPoolExecutor(3) as threads:
        counts = [threads.submit(download, daemon.connect()) for _ in range(3)]
        try:
            for io in ENGINES * 10:
                staged = daemon.directory / "staged.conf"
                staged.write_text(f"[path {root}]\nio = {io}\n")
                staged.replace(daemon.config_path)
                assert daemon.control.call("reload")["ok"]
                assert engine_of(daemon, file) == io
                daemon.signal(signal.SIGHUP)
        finally:
            enough.set()
    total = 30 + sum(count.result() for count in counts)
    assert [line["outcome"] for line in daemon.wait_log(total)] == ["complete"] * total
