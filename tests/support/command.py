"""The built offloadd, run once as a command."""

import os
import subprocess

from tests.support.build import built
from tests.support.process import SANITIZER_REPORT
from tests.support.wait import PATIENCE


def offloadd(*words, env=None, wrapper=()):
    """Returns the CompletedProcess. `env` adds to our environment, less its OFFLOADD_ variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OFFLOADD_")}
    result = subprocess.run(
        [str(word) for word in (*wrapper, built("bin/offloadd"), *words)],
        env=inherited | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result
