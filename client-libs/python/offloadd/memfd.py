"""Files in memory. Through libc, because portable builds of Python lack os.memfd_create()."""

import ctypes
import fcntl
import io
import os

_CLOEXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS = 1033
_SEAL_SHRINK, _SEAL_GROW, _SEAL_WRITE = 2, 4, 8


def create() -> io.FileIO:
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.memfd_create(b"offloadd", _CLOEXEC | _ALLOW_SEALING)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return io.FileIO(fd, "r+")


def sealed(content: bytes) -> io.FileIO:
    file = create()
    with open(file.fileno(), "wb", closefd=False) as writer:
        writer.write(content)
    fcntl.fcntl(file, _ADD_SEALS, _SEAL_SHRINK | _SEAL_GROW | _SEAL_WRITE)
    return file
