"""Spreading a run over a Dask cluster as shards. Workers need share no disk."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, as_completed, get_worker

from ._binary import call
from ._errors import InputError
from ._job import Job
from ._values import flags

#: Several, so that a slow or lost worker holds up little.
SHARDS_PER_THREAD = 4


@dataclass(frozen=True)
class Parcel:
    """All that a worker needs to run any shard."""

    files: dict[str, bytes]
    arguments: list[str]


def _pack(job: Job, inputs: list[dict[str, str]], work: list[str]) -> Parcel:
    assert job.file is not None
    # Each keeps its own name: a scenario's is its default title, and an input's may tell its format.
    scenario = f"scenario/{Path(job.file).name}"
    files, places = {scenario: job.locate(job.file).read_bytes()}, {}
    for number, file in enumerate(inputs):
        place = f"input-{number}/{Path(file['path']).name}"
        files[place] = job.locate(file["path"]).read_bytes()
        places[file["name"]] = f"../{place}"
    redirect = flags(set={"files": places} if places else None)
    return Parcel(files, [scenario, *job.changes, *redirect, *work])


def _write(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def run_shard(share: str, parcel: Parcel) -> dict[str, bytes]:
    # Dask clears a worker's own folder, even after a kill.
    with TemporaryDirectory(prefix="retrysim-", dir=get_worker().local_directory) as name:
        folder = Path(name)
        _write(parcel.files, folder)
        call(["run", *parcel.arguments, *flags(shard=share, out="shard")], folder)
        return {file.name: file.read_bytes() for file in (folder / "shard").iterdir()}


def spread(job: Job, client: Client, shards: int | None, work: list[str], output: list[str]) -> Any:
    """Runs the shards with the `work` flags, and merges them here with the `output` flags."""
    if shards is not None and shards < 1:
        raise InputError("error: `shards` must be at least 1")
    plan = job.ask("check")
    # A cluster that scales on demand may have no workers yet.
    shards = shards or SHARDS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    count = min(shards, plan["points"] * len(plan["policies"]) * plan["runs"])
    packed = _pack(job, plan["inputs"], work)
    # A task, since the scheduler can repeat one. Scattered data would die with its worker.
    parcel = client.submit(lambda: packed, pure=False)
    shares = [f"{number}/{count}" for number in range(1, count + 1)]
    futures = client.map(run_shard, shares, parcel=parcel, pure=False)
    folders = {future: f"shard-{number}" for number, future in enumerate(futures, 1)}
    try:
        for future in as_completed(futures):
            _write(future.result(), job.scratch / folders[future])
            # Once it is here, the loss of its worker need not repeat it.
            future.release()
    finally:
        client.cancel([parcel, *futures])
    return json.loads(call(["merge", "--json", *output, *(str(job.scratch / f) for f in folders.values())]))
