"""Waiting until an fd is readable, by blocking or on an event loop. Either may return early."""

from __future__ import annotations

import asyncio
import select
import time


def deadline_in(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds


def expired(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline


def _seconds_left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.0)


def block_on(fd: int, deadline: float | None = None) -> None:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    poll.poll(None if deadline is None else _seconds_left(deadline) * 1000)


async def readable(fd: int, deadline: float | None = None) -> None:
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    loop.add_reader(fd, woken.set)
    timer = None if deadline is None else loop.call_later(_seconds_left(deadline), woken.set)
    try:
        await woken.wait()
    finally:
        loop.remove_reader(fd)
        if timer:
            timer.cancel()
