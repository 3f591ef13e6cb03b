import tomllib

from IPython.core.formatters import DisplayFormatter

import retrysim


def shown(value):
    return DisplayFormatter().format(value)[0]


def test_jupyter_gets_the_verdict_the_table_and_the_plots(storm):
    result = retrysim.run(storm)
    html = shown(result)["text/html"]
    assert "<code>once</code> did best" in html
    assert "<td>naive</td>" in html
    assert html.count("<img") == len(result.plots) > 0
    assert result.verdict in shown(result)["text/plain"]
    assert result.plots["load"].png.startswith(b"\x89PNG")
    assert "image/png" in shown(result.plots["load"])


def test_names_stay_text(storm):
    name = '<script>alert("x")</script>'
    scenario = tomllib.loads(storm.read_text()) | {"name": name}
    scenario["policy"] = {name: scenario["policy"]["naive"]}
    scenario["runs"] = 2
    scenario["duration"] = "20s"
    for ask in (retrysim.run, retrysim.capacity, retrysim.tune, retrysim.schedule):
        html = shown(ask(scenario))["text/html"]
        assert "<script" not in html
        assert "&lt;script&gt;" in html
