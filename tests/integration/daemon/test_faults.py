"""Each allocation and each system call of a hand-off fails in turn. The promises hold."""

import itertools

import pytest

from tests.integration.daemon.rig.checks import Untouched
from tests.integration.daemon.rig.faults import ALLOCATIONS, SYSTEM_CALLS
from tests.integration.daemon.rig.sources import KINDS, Sources, assert_cut, assert_whole
from tests.support.download import Download
from tests.support.files import KIB
from tests.support.http import request_head
from tests.support.wait import wait_until

KEYS = {"notify": True, "tags": {"a": "b"}, "request": request_head({"Accept-Encoding": "gzip"})}


def offer(control, app, keys):
    """The reply, or None if the daemon dropped the control connection without one."""
    try:
        control.post_send(app, **keys)
        return control.receive()
    except ConnectionError:
        return next(iter(control.give_up()), None)


def attempt(daemon, keys, content):
    """Returns (the transfer, whether its client got all of it), or None if it was not accepted."""
    connection = Untouched()
    with connection.app, connection.browser, daemon.connect() as control:
        reply = offer(control, connection.app, keys)
        if not reply or not reply["ok"]:
            connection.check()
            return None
        connection.app.close()
        response = Download(connection.browser, reply, keys).finish()
        done = control.receive()
    whole = response.whole and response.status == 200
    if response.status != 500:
        (assert_whole if whole else assert_cut)(response, content)
    assert done is None or whole or done["outcome"] != "complete"
    return reply["transfer"], whole


@pytest.mark.parametrize("calls", [ALLOCATIONS, SYSTEM_CALLS], ids=["allocation", "system call"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_call_fails_in_turn(start_daemon, faults, root, sample, small, kind, calls):
    daemon = start_daemon(env=faults.env, root=root, precompressed="on")
    sources = Sources(sample(100 * KIB), small)
    fds = daemon.baseline_fds()
    content = sources.content(kind, daemon)
    daemon.wait_fd_count(fds)
    accepted, struck = {}, []

    for step in itertools.count(1):
        faults.arm(calls, step)
        with sources.offer(kind, group="ann") as keys:
            result = attempt(daemon, KEYS | keys, content)
        daemon.wait_fd_count(fds)
        accepted.update([result] if result else [])
        struck.append(faults.disarm())
        print(step, struck[-1], result)
        if not struck[-1]:
            break

    assert len(struck) > 3
    assert result[1], "with no failure the download must be whole"
    wait_until(lambda: daemon.status()["transfers"]["active"] == 0, "the transfers to end")
    assert daemon.status()["pool"]["used"] == 0
    for transfer, whole in accepted.items():
        assert whole or daemon.logged(transfer)["outcome"] != "complete"
    daemon.stop()
    logged = sorted(line["transfer"] for line in daemon.log())
    assert logged[kind == "archive" :] == sorted(accepted)
