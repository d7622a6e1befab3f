"""What a line says, read by the tools that operators use."""

import json
import re
import subprocess
from datetime import UTC, datetime

import pytest

from tests.support.build import REPO, program
from tests.support.files import MIB, make_file, make_sparse
from tests.support.http import request_head

HOSTILE = request_head({"User-Agent": 'x" 200 "y'}, target="/caf\xe9/\xff\xfe?a=1")
COMBINED = re.compile(r'(\S+) - - \[([^]]+)\] "([^"]*)" (\d{3}) (\d+) "([^"]*)" "([^"]*)"\n')
MANUAL = (REPO / "docs/observing.md").read_text()


def test_goaccess_parses_combined(start_daemon, small_file, workdir):
    daemon = start_daemon(access_log_format="combined")
    daemon.get(small_file, request=HOSTILE)
    daemon.get(small_file, request=request_head({"Range": "bytes=0-9", "Referer": "http://a.test"}))
    daemon.get(small_file, request=request_head(method="HEAD"), peer="[2001:db8::1]:443")
    daemon.get(small_file, peer="192.0.2.7")
    daemon.stop()

    argv = [program("goaccess"), daemon.log_path, "--no-global-config", "--log-format=COMBINED"]
    subprocess.run([*argv, "-o", workdir / "report.json"], check=True, capture_output=True)
    report = json.loads((workdir / "report.json").read_text(errors="replace"))
    counts = [report["general"][key] for key in ("valid_requests", "failed_requests", "bandwidth")]
    assert counts == [4, 0, 210]
    hosts = {host["data"] for host in report["hosts"]["data"]}
    assert hosts == {"127.0.0.1", "2001:db8::1", "192.0.2.7"}


def leave_halfway(daemon, workdir):
    make_file(workdir / "big.bin", MIB)
    daemon.stall(workdir / "big.bin", request=HOSTILE).read(MIB // 2).browser.close()
    daemon.server.wait_for(daemon.log_path.read_bytes, "the log line")
    return daemon.log_path.read_bytes().decode()


def test_hostile_text_and_a_lost_client_in_json(daemon, workdir):
    line = json.loads(leave_halfway(daemon, workdir))
    assert line["user_agent"] == 'x" 200 "y'
    assert line["uri"] == "/caf\ufffd/\ufffd\ufffd?a=1"
    assert (line["status"], line["outcome"], line["length"]) == (200, "client_closed", MIB)
    assert MIB * 0.4 < line["bytes"] < MIB * 0.6


def test_hostile_text_and_a_lost_client_in_combined(start_daemon, workdir):
    daemon = start_daemon(access_log_format="combined", env={"TZ": "NST3:30"})
    line = COMBINED.fullmatch(leave_halfway(daemon, workdir))
    address, time, request, status, sent, referer, agent = line.groups()
    assert (address, status, referer) == ("127.0.0.1", "200", "-")
    assert request == r"GET /caf\xE9/\xFF\xFE?a=1 HTTP/1.1"
    assert agent == r"x\x22 200 \x22y"
    assert MIB * 0.4 < int(sent) < MIB * 0.6
    assert time.endswith(" -0330")
    age = datetime.now(UTC) - datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z")
    assert 0 <= age.total_seconds() < 600


def test_a_json_line_has_the_keys_of_the_manual(daemon, workdir):
    path = workdir / "huge.bin"
    make_sparse(path, 5 * 1024 * MIB)
    request = request_head({"Range": "bytes=4294967296-4294967299"}, target="/huge")
    download = daemon.hand_off(path, request=request, tags={"user": "é"}, policy={"group": "g"})
    download.finish()
    line = daemon.logged(download)

    sample = json.loads(re.search(r'^\{"time".*$', MANUAL, re.MULTILINE)[0])
    assert list(line) == list(sample)
    assert 0 <= line["first_byte"] <= line["duration"]
    assert abs(datetime.now(UTC) - datetime.fromisoformat(line["time"])).total_seconds() < 600
    expected = {"method": "GET", "uri": "/huge", "protocol": "HTTP/1.1", "host": "example.test"}
    expected |= {"status": 206, "bytes": 4, "length": 4, "outcome": "complete", "referer": None}
    expected |= {"file": str(path), "group": "g", "tags": {"user": "é"}}
    assert {key: line[key] for key in expected} == expected


def test_a_template(start_daemon, small_file):
    template = "$remote_addr $remote_port $uri $status $body_bytes_sent $outcome $tag_user $tag_no"
    daemon = start_daemon(access_log_format=template)
    request = request_head(target="/a?secret=1")
    daemon.get(small_file, peer="[2001:db8::1]:443", request=request, tags={"user": "a\nb"})
    daemon.stop()
    assert daemon.log_path.read_text() == "2001:db8::1 443 /a 200 100 complete a\\x0Ab -\n"


def test_a_wrong_variable_lists_those_of_the_manual(daemon):
    refused = daemon.spawn(socket=None, access_log_format="$stauts")
    assert refused.wait() != 0
    offered = refused.output().partition("no variable $stauts: use one of")[2]
    table = MANUAL.partition("| Variable |")[2].partition("\n\n")[0]
    assert "$status" in offered
    assert set(re.findall(r"\$\w+", offered)) == set(re.findall(r"\$\w+", table))


@pytest.mark.parametrize("target", ["-", "off"])
def test_stdout_and_off(start_daemon, serve, target):
    daemon = start_daemon(access_log=target, access_log_format="line $transfer")
    numbers = serve(daemon, 3)
    daemon.stop()
    logged = sorted(map(int, re.findall(r"^line (\d+)$", daemon.output(), re.MULTILINE)))
    assert logged == (sorted(numbers) if target == "-" else [])
