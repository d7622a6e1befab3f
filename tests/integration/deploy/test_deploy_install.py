"""What `cmake --install` leaves: its layout, the man pages and the completions."""

import os
import pty
import re
import subprocess

import pytest

from tests.support.build import program
from tests.support.command import offloadd
from tests.support.net import readable
from tests.support.wait import PATIENCE


def listed(word, pattern):
    found = re.findall(pattern, offloadd(word).stdout, re.MULTILINE)
    assert len(found) > 5
    return found


def commands():
    return listed("--help", r"^  ([a-z]+) ")


def flags():
    return listed("--help", r"^  (?:-., )?(--[a-z-]+)")


def settings():
    return listed("settings", r"^\| `(\w+)`")


@pytest.mark.parametrize(("prefix", "etc"), [("/usr", "/etc"), ("/opt/x", "/opt/x/etc")])
def test_the_unit_names_the_installed_files(install, prefix, etc):
    stage = install(prefix, staged=True)
    binary, config = f"{prefix}/bin/offloadd", f"{etc}/offloadd/offloadd.conf"
    unit = (stage / prefix[1:] / "lib/systemd/system/offloadd.service").read_text()
    assert f"\nExecStart={binary} -c {config}\n" in unit
    assert f"\nExecReload={binary} upgrade -c {config}\n" in unit
    subprocess.run([stage / binary[1:], "check", "-c", stage / config[1:]], check=True)


def test_installing_again_keeps_the_config(install):
    config = install() / "etc/offloadd/offloadd.conf"
    config.write_text("workers = 3\n")
    install()
    assert config.read_text() == "workers = 3\n"


def test_the_man_pages_have_an_entry_for_everything(install):
    man = install() / "share/man"
    for page, names in (
        ("man8/offloadd.8", commands() + flags()),
        (
            "man5/offloadd.conf.5",
            settings(),
        ),
    ):
        argv = [program("groff"), "-man", "-ww", "-Tascii", "-P-cbou", man / page]
        result = subprocess.run(argv, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        assert not re.search(r"@[A-Z]+@|`|\]\(", result.stdout)
        entries = re.findall(r"^ {5,7}(?:-., )?([\w-]+)", result.stdout, re.MULTILINE)
        assert set(names) <= set(entries)


def complete_in_bash(prefix, line):
    script = """source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2))
        _offloadd "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    words = [prefix / "bin/offloadd", *line.split(" ")]
    source = prefix / "share/bash-completion/completions/offloadd"
    return subprocess.check_output(["bash", "-c", script, "bash", source, *words], text=True)


def complete_in_zsh(prefix, line):
    """What an interactive zsh shows when asked to list the choices."""
    (prefix / ".zshrc").write_text(
        f"fpath=({prefix}/share/zsh/site-functions $fpath); path=({prefix}/bin $path)\n"
        "autoload compinit; compinit -u; LISTMAX=999; PS1=ready\n"
        "list_and_exit() { zle list-choices; zle -R; exit }; zle -N list_and_exit\n"
        "bindkey -e; bindkey '^T' list_and_exit\n"
    )
    ours, theirs = pty.openpty()
    environment = os.environ | {"ZDOTDIR": str(prefix), "TERM": "dumb", "COLUMNS": "200"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    shell = subprocess.Popen([program("zsh"), "-di"], env=environment, **streams)
    os.close(theirs)
    shown = b""
    try:
        while b"ready" not in shown:
            assert readable(ours, PATIENCE)
            shown += os.read(ours, 4096)
        os.write(ours, f"offloadd {line}\x14".encode())
        while readable(ours, PATIENCE):
            shown += os.read(ours, 4096)
    except OSError:  # how a terminal ends
        pass
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_zsh])
def test_completion_offers_what_the_binary_knows(install, complete):
    prefix = install()

    def offered(line):
        return set(re.findall(r"[\w-]+", complete(prefix, line)))

    assert set(commands()) <= offered("")
    assert set(flags()) <= offered("status --")
    assert set(settings()) <= offered("--set ")
    assert {"id", "peer", "file"} <= offered("top --sort ")
    assert "reload" not in offered("status ")
