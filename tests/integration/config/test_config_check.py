"""`offloadd check`, the sources of settings, and the files that we ship."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.build import REPO, program
from tests.support.command import offloadd
from tests.support.files import KIB, make_file
from tests.support.process import as_user, needs_root


@pytest.mark.parametrize("word", ["check", "-t"])
def test_every_mistake_is_listed_with_its_line(workdir, word):
    path = workdir / "a.conf"
    path.write_text("# settings\nlimit_rat = 1m\n\n[path /srv]\nio = fast\n")
    result = offloadd(word, "-c", path)
    assert result.returncode == 1
    first, second = result.stderr.splitlines()
    assert first == f'offloadd: {path}:2: unknown setting "limit_rat"; did you mean "limit_rate"?'
    assert second.startswith(f'offloadd: {path}:5: io: "fast" is not valid; expected `auto`, ')


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["-c", "/no/such.conf"], {}, "/no/such.conf: cannot read the config file: No such file"),
        (["-c", "/"], {}, "Is a directory"),
        (["-c", "/dev/zero"], {}, "too large"),
        (["--set", "workers"], {}, "--set needs KEY=VALUE"),
        (["--set", "worker=2"], {}, 'command line: unknown setting "worker"'),
        ([], {"OFFLOADD_WORKERS": "many"}, "OFFLOADD_WORKERS: workers: "),
        (["--socket", "/" + "s" * 107], {}, "too long"),
        (["--set", "socket_group=no-such-group"], {}, 'no group "no-such-group"'),
        (["--set", "access_log=/no/such/a.log"], {}, "create that directory"),
    ],
)
def test_mistakes_outside_the_file(words, env, message):
    result = offloadd("check", *words, env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_the_daemon_does_not_start_on_a_mistake(workdir):
    result = offloadd("--socket", workdir / "s", "--set", "io=fast")
    assert result.returncode == 1
    assert '"fast" is not valid' in result.stderr
    assert not (workdir / "s").exists()


@needs_root
def test_an_algorithm_that_this_user_may_not_choose(start_daemon):
    available, allowed = (
        set(Path(f"/proc/sys/net/ipv4/tcp_{kind}_congestion_control").read_text().split())
        for kind in ("available", "allowed")
    )
    if available == allowed:
        pytest.skip("this kernel restricts no congestion control")
    words = "check", "--set", f"tcp_congestion={min(available - allowed)}"
    result = start_daemon(uid=23456).cli(*words, **as_user(23456))
    assert result.returncode == 1
    assert "tcp_allowed_congestion_control" in result.stderr


def test_a_flood_of_mistakes_is_cut_short(workdir):
    (workdir / "a.conf").write_text("a=1\n" * (256 * KIB))
    lines = offloadd("check", "-c", workdir / "a.conf").stderr.splitlines()
    assert len(lines) == 21
    assert lines[-1] == "offloadd: further mistakes are not shown"


def test_unknown_and_empty_variables_are_ignored():
    result = offloadd("check", env={"OFFLOADD_PORT": "tcp://10.0.0.1:80", "OFFLOADD_WORKERS": ""})
    assert (result.returncode, result.stdout) == (0, "settings: ok\n")


def test_flags_beat_variables_which_beat_the_file(start_daemon):
    daemon = start_daemon(
        config="io_threads = 3\nio_queue = 30\nmax_transfers = 30\n",
        env={"OFFLOADD_IO_QUEUE": "40", "OFFLOADD_MAX_TRANSFERS": "40"},
        max_transfers=50,
    )
    status = daemon.status()
    seen = status["io"]["threads"], status["io"]["queue"], status["transfers"]["max"]
    assert seen == (3, 40, 50)


def test_roots_of_a_stronger_source_replace_the_others(start_daemon, workdir):
    content = {name: make_file(workdir / name / "f", 10, seed=name) for name in "abc"}
    daemon = start_daemon(
        config=f"root = {workdir}/a\n", env={"OFFLOADD_ROOT": f"{workdir}/b/:{workdir}/c"}
    )
    for name in "bc":
        assert daemon.get(file=f"{workdir}/{name}/f").body == content[name]
    with pytest.raises(AssertionError, match="forbidden"):
        daemon.get(file=f"{workdir}/a/f")


def test_a_section_named_through_a_symlink_applies(start_daemon, workdir):
    (workdir / "real").mkdir()
    (workdir / "link").symlink_to("real")
    daemon = start_daemon(config=f"[path {workdir}/link/later]\nio = buffered\n")
    for path in "real/later/f", "real/f":
        make_file(workdir / path, 100 * KIB)
    inside, outside = (daemon.hand_off(workdir / path) for path in ("real/later/f", "real/f"))
    assert inside.finish().body == outside.finish().body
    assert (daemon.logged(inside)["io"], daemon.logged(outside)["io"]) == ("buffered", "sendfile")


def test_the_reference_page_is_current():
    page = (REPO / "docs/settings.md").read_text()
    assert offloadd("settings").stdout == page, "run: offloadd settings > docs/settings.md"


def test_the_shipped_file_shows_the_true_defaults(workdir):
    shipped = (REPO / "conf/offloadd.conf").read_text()
    defaults = dict(
        re.findall(r"^\| `(\w+)`[^|]*\| `?(.*?)`? \|", offloadd("settings").stdout, re.M)
    )
    shown = {name: value or "none" for name, value in re.findall(r"^#(\w+) = ?(.*)", shipped, re.M)}
    assert len(shown) > 10
    assert shown == {name: defaults[name] for name in shown}
    for text in shipped, re.sub(r"^#(\w+ =|   \[|   \w+ =)", r"\1", shipped, flags=re.M):
        (workdir / "a.conf").write_text(text)
        assert offloadd("check", "-c", workdir / "a.conf").returncode == 0


def test_the_shipped_sysctls_exist():
    text = (REPO / "conf/90-offloadd-sysctl.conf").read_text()
    names = set(re.findall(r"^#?([\w.]+) = ", text, re.M))
    known = subprocess.run(
        [program("sysctl"), "-aN"], capture_output=True, text=True
    ).stdout.split()
    if "net.core.netdev_max_backlog" not in known:
        pytest.skip("the kernel hides the host's sysctls from this network namespace")
    assert len(names) > 5
    assert names <= set(known)
