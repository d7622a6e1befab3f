"""An app's response whose body is a file, an Archive or a Pipe."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Protocol

from offloadd.archive import Archive
from offloadd.body import CHUNK, Body
from offloadd.errors import NotOffloaded, SourceError
from offloadd.files import PlainFile, plain_file
from offloadd.middleware.head import Fields, content_length, find, with_length, without
from offloadd.pipe import Pipe
from offloadd.request import Source


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...


class Reply:
    """The body starts `skip` bytes past the source's position, and has the app's Content-Length.

    `source` is None when another layer has wrapped it beyond our reach.
    """

    def __init__(self, status: int, fields: Fields, source: Readable | None, skip: int = 0) -> None:
        self.status = status
        self.fields = without(fields, "content-length") if isinstance(source, Body) else fields
        self.length = content_length(self.fields)
        self.source = source
        self.file: PlainFile | None = None
        self.offset = self.file_size = 0
        plain = plain_file(source)
        if plain is not None and stat.S_ISREG((facts := os.fstat(plain.fileno())).st_mode):
            self.file, self.offset, self.file_size = plain, plain.tell() + skip, facts.st_size

    @property
    def size(self) -> int | None:
        if self.length is None and self.file is not None:
            return max(self.file_size - self.offset, 0)
        return self.length

    @property
    def is_whole_file(self) -> bool:
        return self.file is not None and self.offset == 0 and self.size == self.file_size

    def offloadable(self) -> tuple[Source, tuple[int, int | None] | None]:
        """The `file` and `range` to send."""
        if self.file is not None:
            return self.file, None if self.is_whole_file else (self.offset, self.size)
        if isinstance(self.source, (Archive, Pipe)):
            return self.source, None
        if self.source is None:
            raise NotOffloaded("wrapped", "a middleware inside ours wraps or rewrites the file")
        raise NotOffloaded(
            "not_a_file",
            f"the body is a {type(self.source).__name__}, not a regular file on this machine",
        )

    def measure(self) -> None:
        """Gives an archive its Content-Length and ETag. May wait for a disk; raises SourceError."""
        if isinstance(self.source, Archive):
            self.length = self.source.size()
            self.fields = with_length(self.fields, self.length)
            if self.status == 200 and find(self.fields, "etag") is None:
                self.fields.append(("etag", self.source.etag()))

    def has_body(self, method: str) -> bool:
        return method != "HEAD" and self.status not in (204, 304)

    def chunks(self) -> Iterator[bytes]:
        assert self.source is not None
        if self.file is not None:
            self.file.seek(self.offset)
        left = self.length
        while left != 0 and (chunk := self.source.read(min(left or CHUNK, CHUNK))):
            if left is not None:
                left -= len(chunk)
            yield chunk
        if left:
            raise SourceError(f"the file ended {left} bytes short of its Content-Length")
