import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_in_the_manual_run(command, capsys):
    assert command("init", "retry-storm").returncode == 0
    # Not as the main module, so the example that starts a cluster is only imported.
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)), {"__name__": "manual"})
    printed = capsys.readouterr().out
    assert "`budget` did best" in printed
    assert "policy.ours.jitter" in printed
