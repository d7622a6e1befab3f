"""The command line, and the commands that make one request."""

import json
import re
import subprocess

import pytest

from tests.support.build import REPO
from tests.support.command import offloadd
from tests.support.files import MIB, make_file
from tests.support.process import as_user, needs_root
from tests.support.wait import PATIENCE


def test_version():
    assert re.fullmatch(r"offloadd \d+\.\d+\.\d+\n", offloadd("--version").stdout)


def test_all_of_the_help_is_in_the_manual():
    commands, flags = offloadd("--help").stdout.split("Commands:")[1].split("Flags:")
    words = re.findall(r"^  (\w+)", commands, re.M) + re.findall(r"--\w+", flags)
    manual = (REPO / "docs/commands.md").read_text()
    assert {"status", "--json"} < set(words)
    assert [word for word in words if word not in manual] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stats"], 'did you mean "status"'),
        (["--frobnicate"], "--frobnicate"),
        (["-c"], "requires an argument"),
        (["cancel"], "usage: offloadd cancel ID"),
        (["cancel", "12x"], "not a transfer's number"),
        (["status", "now"], 'unexpected argument "now"'),
        (["reload", "--json"], "reload does not take --json"),
        (["top", "--sort", "colour"], 'cannot sort by "colour"'),
        (["status", "--timeout", "soon"], "--timeout takes a time"),
    ],
)
def test_a_wrong_command_line(words, message):
    result = offloadd(*words)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("words", [["status"], ["top"], ["events"], ["cancel", 1], ["reload"]])
def test_an_absent_daemon(workdir, words):
    result = offloadd(*words, "--socket", workdir / "s")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{workdir}/s: No such file or directory; start offloadd" in result.stderr


def test_status_gives_up_on_a_frozen_daemon(daemon):
    daemon.freeze()
    result = daemon.cli("status", "--timeout", "200ms")
    assert result.returncode == 1
    assert "did not answer within 200 ms" in result.stderr


def test_the_socket_is_found_by_variable_or_file(daemon, workdir):
    (workdir / "a.conf").write_text(f"socket = {daemon.socket_path}\n")
    assert offloadd("status", env={"OFFLOADD_SOCKET": daemon.socket_path}).returncode == 0
    assert offloadd("status", "-c", workdir / "a.conf").returncode == 0
    elsewhere = {"OFFLOADD_SOCKET": workdir / "s"}
    assert offloadd("status", "-c", workdir / "a.conf", env=elsewhere).returncode == 1
    assert offloadd("status", "--socket", daemon.socket_path, env=elsewhere).returncode == 0


def test_status_shows_the_whole_reply(daemon, workdir):
    name = 'a"\\\x1b[2J\x9bé'
    make_file(workdir / "f", MIB)
    daemon.stall(workdir / "f", policy={"group": name, "group_rate": 10 * MIB})

    text = daemon.cli("status", "--json").stdout
    status = json.loads(text)
    assert set(status) == set(daemon.status()) - {"id", "ok"}
    assert (status["pid"], status["draining"]) == (daemon.pid, False)
    assert sorted(status["transfers"]["loops"]) == [0, 1]
    assert status["groups"][0]["name"] == name

    readable = daemon.cli("status").stdout
    assert re.search(r"^transfers +active 1, accepted 1, ", readable, re.M)
    assert 'name a"\\\\x1B[2J\\xC2\\x9Bé,' in readable
    assert not re.search("[\x1b\x9b]", text + readable)


@needs_root
def test_status_is_refused_to_other_users(start_daemon):
    result = start_daemon(uid=23456).cli("status", **as_user(23457))
    assert result.returncode == 1
    assert result.stderr.startswith("offloadd: forbidden: ")


def test_cancel(daemon, workdir):
    make_file(workdir / "f", MIB)
    download = daemon.stall(workdir / "f")
    assert daemon.cli("cancel", download.transfer).returncode == 0
    assert daemon.logged(download)["outcome"] == "cancelled"
    again = daemon.cli("cancel", download.transfer)
    assert again.returncode == 1
    assert "not_found" in again.stderr


def test_reload_says_why_it_kept_the_old_settings(start_daemon):
    daemon = start_daemon(config="max_transfers = 5\n")
    for text, message in [("io = fast", ":2: io: "), ("io_threads = 2", "a takeover applies it")]:
        daemon.config_path.write_text(f"max_transfers = 6\n{text}\n")
        result = daemon.cli("reload")
        assert result.returncode == 1
        assert message in result.stderr
        assert daemon.status()["transfers"]["max"] == 5
    daemon.config_path.write_text("max_transfers = 6\n")
    assert daemon.cli("reload").returncode == 0
    assert daemon.status()["transfers"]["max"] == 6


def test_events_follow_an_upgrade_and_end_with_the_daemon(daemon, workdir, start_server):
    make_file(workdir / "f", 10)
    events = start_server([daemon.binary, "events", "--socket", daemon.socket_path])
    events.wait_output("waiting for transfers")
    daemon.get(workdir / "f", tags={"user": "a\nb"})
    events.wait_output('"outcome"')
    daemon.take_over()
    daemon.get(workdir / "f")
    events.wait_output('"outcome"', 2)
    daemon.stop()

    assert events.wait() == 1
    _, first, second, last = events.output().splitlines()
    assert json.loads(first)["tags"] == {"user": "a\nb"}
    assert json.loads(second)["bytes"] == 10
    assert "closed the connection" in last


def test_events_end_when_their_reader_does(daemon):
    argv = [daemon.binary, "events", "--socket", daemon.socket_path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as events:
        events.stdout.close()
        assert events.wait(PATIENCE) == 0
