"""One client downloads a ZIP of 64 cached 8 MiB members, given by path with no checksums, or one
plain file of the same size. A first download computes the checksums; a repeated one may find them
cached. Each pass has a fresh daemon, whose peak resident memory is compared with that for members
an eighth of the size; a tenth more counts as no growth. Timed archives are checked for length only,
and a smaller one is unpacked first.
"""

import io
import zipfile
from functools import partial

from tests.bench.harness.load import BULK_COLUMNS
from tests.bench.harness.scenes import hand_off, one_download, with_memory
from tests.support.files import MIB

TITLE = "ZIP archives"
ORDER = 90
MEMBERS = 64
FIRST, REPEATED = "offloadd ZIP, first", "offloadd ZIP, repeated"
SMALLER, PLAIN = "a ZIP an eighth the size", "a plain file"


def make_members(bench, stem, size):
    paths = [bench.file(f"{stem}-{i}", size) for i in range(MEMBERS)]
    return [{"name": path.name, "file": str(path)} for path in paths]


def check_content(bench, members):
    with bench.scope():
        body = bench.daemon(root=bench.files).get(archive=members).body
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        for member in members:
            assert archive.read(member["name"]) == (bench.files / member["name"]).read_bytes()


def measure(bench, payload, source=None, earlier_downloads=0, **keys):
    with bench.scope():
        daemon = bench.daemon(root=bench.files)
        download = partial(one_download, [daemon], hand_off(daemon, source, **keys), check="length")
        for _ in range(earlier_downloads):
            download()
        found = with_memory(daemon, download)
    assert found["bytes"] >= payload, found
    return found


def run(bench, report):
    size = bench.pick(8 * MIB, 2 * MIB)
    payload = MEMBERS * size
    large = make_members(bench, "large", size)
    small = make_members(bench, "small", size // 8)
    check_content(bench, small)
    samples = bench.interleave(
        {
            FIRST: partial(measure, bench, payload, archive=large),
            REPEATED: partial(measure, bench, payload, earlier_downloads=1, archive=large),
            SMALLER: partial(measure, bench, payload // 8, archive=small),
            PLAIN: partial(measure, bench, payload, bench.file("plain", payload)),
        }
    )
    report.table("1 client", samples, BULK_COLUMNS | {"peak_kib": "Peak KiB"}, chart="mb_per_s")
    report.compare("Throughput of a first ZIP", samples, "mb_per_s", FIRST, PLAIN, at_least=0.7)
    report.compare("Throughput, repeated ZIP", samples, "mb_per_s", REPEATED, PLAIN, at_least=0.7)
    report.compare("Peak memory", samples, "peak_kib", FIRST, SMALLER, at_most=1.1)
