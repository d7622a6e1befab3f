"""The records of an uncompressed ZIP, byte for byte as the daemon writes them. No I/O."""

from __future__ import annotations

import struct
import time
from dataclasses import dataclass

DOS_TIME_MIN = 315532800  # the first second of 1980
_DOS_TIME_MAX = 4354819199  # the last of 2107

# All ones in a field means "see the ZIP64 field", so that value needs ZIP64 too.
_MAX16 = 0xFFFF
_MAX32 = 0xFFFFFFFF

_VERSION_PLAIN = 20
_VERSION_ZIP64 = 45
_MADE_BY_UNIX = 3 << 8 | _VERSION_ZIP64
_FLAG_DESCRIPTOR = 0x0008
_FLAG_UTF8 = 0x0800
_METHOD_STORED = 0
_EXTRA_ZIP64 = 0x0001
_EXTRA_TIME = 0x5455
_FILE_ATTRIBUTES = 0o100644 << 16
_FOLDER_ATTRIBUTES = 0o40755 << 16 | 0x10


@dataclass
class Entry:
    """A file's checksum follows its data, so `crc32` is not needed before descriptor()."""

    name: bytes
    size: int
    mtime: int
    is_file: bool
    crc32: int
    offset: int

    def local_header(self) -> bytes:
        extras = self._extras(with_offset=False)
        shared = self._shared_fields(0 if self.is_file else self.crc32, extras)
        return b"PK\x03\x04" + shared + self.name + extras

    def descriptor(self) -> bytes:
        if not self.is_file:
            return b""
        layout = "<IQQ" if self.size >= _MAX32 else "<III"
        return b"PK\x07\x08" + struct.pack(layout, self.crc32, self.size, self.size)

    def central_header(self) -> bytes:
        extras = self._extras(with_offset=True)
        attributes = _FOLDER_ATTRIBUTES if self.name.endswith(b"/") else _FILE_ATTRIBUTES
        start = struct.pack("<4sH", b"PK\x01\x02", _MADE_BY_UNIX)
        place = struct.pack("<6xII", attributes, min(self.offset, _MAX32))
        return start + self._shared_fields(self.crc32, extras) + place + self.name + extras

    def _shared_fields(self, crc32: int, extras: bytes) -> bytes:
        version = _VERSION_ZIP64 if max(self.size, self.offset) >= _MAX32 else _VERSION_PLAIN
        flags = _FLAG_UTF8 | (_FLAG_DESCRIPTOR if self.is_file else 0)
        size = min(self.size, _MAX32)
        kind = struct.pack("<HHH", version, flags, _METHOD_STORED)
        sizes = struct.pack("<IIIHH", crc32, size, size, len(self.name), len(extras))
        return kind + _dos_time(self.mtime) + sizes

    def _extras(self, with_offset: bool) -> bytes:
        wide = [self.size, self.size] if self.size >= _MAX32 else []
        if with_offset and self.offset >= _MAX32:
            wide.append(self.offset)
        zip64 = struct.pack(f"<HH{len(wide)}Q", _EXTRA_ZIP64, 8 * len(wide), *wide) if wide else b""
        return zip64 + struct.pack("<HHBI", _EXTRA_TIME, 5, 1, min(max(self.mtime, 0), _MAX32))


def _dos_time(seconds: int) -> bytes:
    year, month, day, hour, minute, second, *_ = time.gmtime(
        min(max(seconds, DOS_TIME_MIN), _DOS_TIME_MAX)
    )
    return struct.pack(
        "<HH", hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day
    )


def end_records(count: int, directory_at: int, directory_size: int) -> bytes:
    narrow = min(count, _MAX16)
    place = min(directory_size, _MAX32), min(directory_at, _MAX32)
    end = struct.pack("<4s4xHHII2x", b"PK\x05\x06", narrow, narrow, *place)
    if count < _MAX16 and max(directory_at, directory_size) < _MAX32:
        return end
    start = struct.pack("<4sQHH8x", b"PK\x06\x06", 44, _MADE_BY_UNIX, _VERSION_ZIP64)
    directory = struct.pack("<QQQQ", count, count, directory_size, directory_at)
    locator = struct.pack("<4s4xQI", b"PK\x06\x07", directory_at + directory_size, 1)
    return start + directory + locator + end
