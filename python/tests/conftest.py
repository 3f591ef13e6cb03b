import subprocess
import sysconfig
from pathlib import Path

import pytest

STORM = """
duration = "40s"
drain = "5s"
runs = 4

[clients.web]
count = 10
rate = "20/s"
side_effect = false

[server.db]
workers = 3
service_time = { kind = "exponential", mean = "100ms" }

[incident.stall]
at = "5s"
for = "5s"
speed = 0

[policy.naive]
attempts = 4
timeout = "1s"

[policy.once]
attempts = 1
timeout = "1s"
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def storm(tmp_path):
    (tmp_path / "scenario.toml").write_text(STORM)
    return Path("scenario.toml")


@pytest.fixture
def command():
    """The installed command, called as from a shell."""
    binary = Path(sysconfig.get_path("scripts")) / "retrysim"
    return lambda *arguments: subprocess.run([binary, *arguments], capture_output=True, text=True)


@pytest.fixture
def contents():
    return lambda folder: {file.name: file.read_bytes() for file in Path(folder).iterdir()}
