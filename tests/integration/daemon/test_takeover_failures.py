"""Until the new process commits, the old one carries on."""

import itertools
import signal

import pytest

from tests.integration.daemon.rig.checks import assert_refusal
from tests.integration.daemon.rig.faults import ALLOCATIONS, SYSTEM_CALLS
from tests.integration.daemon.rig.sources import KINDS, Sources, assert_whole
from tests.support.daemon import READY
from tests.support.files import KIB
from tests.support.wait import wait_until

STATE_FORMAT = 1


@pytest.fixture
def start_load(sample, small):
    """Stalls a download of each kind, and returns a function that checks them to their end."""
    sources = Sources(sample(150 * KIB), small)

    def start(daemon):
        downloads = []
        for kind in KINDS:
            with sources.offer(kind, group="ann") as keys:
                downloads.append((kind, daemon.stall(notify=True, **keys)))

        def finish():
            for kind, download in downloads:
                assert_whole(download.finish(), sources.content(kind, daemon))
                assert daemon.control.done(download.accepted)["outcome"] == "complete"

        return finish

    return start


def took_over(rival):
    wait_until(lambda: READY in rival.output() or not rival.running(), rival.output)
    return READY in rival.output()


def assert_logged_once(daemon):
    daemon.stop()
    numbers = [line["transfer"] for line in daemon.log()]
    assert len(numbers) == len(set(numbers))


def test_the_new_process_is_killed_before_each_system_call(start_daemon, root, faults, start_load):
    daemon = start_daemon(root=root)
    survived = []
    for step in itertools.count(1):
        finish = start_load(daemon)
        faults.arm(SYSTEM_CALLS, step, signal.SIGKILL)
        if took_over(daemon.spawn("--takeover", env=faults.env)):
            pytest.fail(f"the old process outlived the commit, after {survived}")
        try:
            assert daemon.status()["pid"] == daemon.pid
        except ConnectionError:
            break
        survived.append(faults.disarm())
        finish()
    # It was past the commit, which is the last message that the new process sends.
    assert daemon.server.wait() == 0
    assert "recvmsg" in survived
    assert survived.count("sendmsg") >= 2, survived
    assert_logged_once(daemon)


@pytest.mark.parametrize("kinds", [ALLOCATIONS, SYSTEM_CALLS], ids=["allocation", "system call"])
@pytest.mark.parametrize("side", ["new", "old"])
def test_each_call_fails_in_turn(start_daemon, root, faults, start_load, side, kinds):
    daemon = start_daemon(root=root)
    carried_on = 0
    for step in itertools.count(1):
        if side == "old" and (step == 1 or daemon.server is rival):  # noqa: F821
            daemon.take_over(env=faults.env)
        old, finish = daemon.server, start_load(daemon)
        faults.arm(kinds, step)
        rival = daemon.spawn("--takeover", env=faults.env if side == "new" else None)
        if took_over(rival):
            daemon.adopt(rival)
            assert old.wait() == 0
        else:
            assert rival.wait() == 1, rival.output()
            assert rival.output()
            carried_on += 1
        struck = faults.disarm()
        print(step, struck)
        finish()
        if not struck:
            break
    assert carried_on > 1
    assert_logged_once(daemon)


def test_a_new_process_with_a_wrong_config(start_daemon, root, start_load):
    daemon = start_daemon(root=root)
    finish = start_load(daemon)
    for wrong in ({"io": "warp"}, {"access_log": root / "missing/access.log"}):
        assert daemon.spawn("--takeover", **wrong).wait() != 0
    finish()


def test_a_new_process_with_too_few_fds(daemon, large):
    downloads = [daemon.stall(large) for _ in range(100)]
    rival = daemon.spawn("--takeover", wrapper=["prlimit", "--nofile=150"])
    assert rival.wait() == 1
    assert "fd" in rival.output() or "open files" in rival.output()
    for download in downloads:
        assert_whole(download.finish(), large.content)


def test_an_unknown_state_format(start_daemon, root, start_load):
    daemon = start_daemon(root=root)
    finish = start_load(daemon)
    for unknown in (0, 9999):
        assert_refusal(daemon.connect().call("takeover", state_format=unknown), "unsupported")
    finish()


def test_a_new_process_that_hangs_is_given_up_on(start_daemon, root, start_load):
    daemon = start_daemon(root=root)
    finish = start_load(daemon)
    hung = daemon.connect()
    hung.post("takeover", state_format=STATE_FORMAT)
    assert hung.socket.recv(1)
    finish()
    daemon.take_over()


def test_two_new_processes_at_once(start_daemon, root, start_load):
    daemon = start_daemon(root=root)
    finish, old = start_load(daemon), daemon.server
    daemon.freeze()
    rivals = [daemon.spawn("--takeover") for _ in range(2)]
    daemon.thaw()
    assert old.wait() == 0
    (winner,) = wait_until(
        lambda: len(alive := [r for r in rivals if r.running()]) == 1 and alive, "one to remain"
    )
    daemon.adopt(winner)
    finish()
    assert_logged_once(daemon)
