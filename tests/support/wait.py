"""Waiting for a condition, with a deadline that a loaded machine can meet."""

import time

PATIENCE = 60.0


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of condition(). `what` is text, or a function giving it."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
