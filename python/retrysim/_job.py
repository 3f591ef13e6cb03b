"""A scenario made ready for the command, and the folder that its results go to."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from ._binary import call
from ._values import document, flags

Location: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, Any]
Scenario: TypeAlias = Location | Settings

FILE_KEYS = ("file", "trace")


@dataclass(frozen=True)
class Job:
    file: str | None
    #: Where the command runs, if not here. A dict's errors then name no temporary folder.
    cwd: Path | None
    #: The flags that change the scenario.
    changes: list[str]
    scratch: Path
    out: Path

    def locate(self, path: str) -> Path:
        """A path as the command sees it."""
        return (self.cwd or Path()) / path

    def ask(self, command: str, *options: str) -> Any:
        file = [] if self.file is None else ["--", self.file]
        return json.loads(call([command, "--json", *self.changes, *options, *file], self.cwd))

    def saved(self) -> dict[str, bytes]:
        """The files just written, without the copies of inputs and whatever else is in the folder."""
        names = (self.out / ".retrysim").read_text(encoding="utf-8").splitlines()
        return {
            name: (self.out / name).read_bytes() for name in names if not name.startswith(("#", "input-"))
        }


def _named_files(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for path, inner in value.items():
            yield from _named_files(inner, str(path).rpartition(".")[2])
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _named_files(inner, key)
    elif key in FILE_KEYS and isinstance(value, str | os.PathLike):
        yield os.fspath(value)


def _anchored(scenario: Settings, overrides: Settings | None) -> Settings:
    """A dict has no folder, so its files are sought from the working directory."""
    places = {name: name for name in _named_files([scenario, overrides])} | dict(scenario.get("files", {}))
    files = {name: Path(place).absolute() for name, place in places.items()}
    return {**scenario, "files": files} if files else scenario


@contextmanager
def prepare(
    scenario: Scenario | None, out: Location | None, overrides: Settings | None, **changes: object
) -> Iterator[Job]:
    with TemporaryDirectory(prefix="retrysim-") as name:
        scratch = Path(name)
        file, cwd = None, None
        if isinstance(scenario, Mapping):
            file, cwd = "scenario.toml", scratch
            (scratch / file).write_text(document(_anchored(scenario, overrides)), encoding="utf-8")
        elif scenario is not None:
            file = os.fspath(scenario)
        folder = scratch / "results" if out is None else Path(out)
        yield Job(file, cwd, flags(set=overrides, **changes), scratch, folder.absolute() if cwd else folder)
