"""Finding and calling the `retrysim` command."""

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from ._errors import Error, InputError

UNMET_EXPECTATION = 1
BAD_INPUT = 2


@cache
def _installed() -> Path:
    # Not PATH, which may lead to another version, or to none in a kernel or a Dask worker.
    try:
        files = metadata.files("retrysim") or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name in ("retrysim", "retrysim.exe"):
            return Path(file.locate())
    raise Error("error: the retrysim command is not installed; use `pip install`, or set RETRYSIM_BINARY")


def call(arguments: Sequence[str], cwd: Path | None = None) -> str:
    """Runs the command, and returns its standard output."""
    binary = Path(os.environ.get("RETRYSIM_BINARY") or _installed()).absolute()
    try:
        done = subprocess.run(
            [binary, *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"error: cannot start {binary}: {error.strerror}") from error
    if done.returncode in (0, UNMET_EXPECTATION):
        return done.stdout
    # Warnings and progress come before the error.
    found = re.search(r"^error.*", done.stderr, re.MULTILINE | re.DOTALL)
    message = found[0] if found else f"error: retrysim ended with status {done.returncode}\n{done.stderr}"
    raise (InputError if done.returncode == BAD_INPUT else Error)(message.rstrip())
