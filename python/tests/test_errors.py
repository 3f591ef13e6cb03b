import tomllib

import pytest

import retrysim


@pytest.mark.parametrize("name", ["run", "capacity", "tune", "schedule"])
def test_bad_input_has_the_message_of_the_command(storm, command, name):
    storm.write_text(storm.read_text().replace("attempts = 4", "atempts = 4"))
    with pytest.raises(retrysim.InputError, match="atempts") as raised:
        getattr(retrysim, name)(storm)
    assert str(raised.value) == command(name, storm).stderr.rstrip()


def test_warnings_stay_out_of_the_message(storm, command):
    printed = command("tune", storm, "--policy", "absent").stderr
    with pytest.raises(retrysim.InputError, match=r"^error") as raised:
        retrysim.tune(storm, policy="absent")
    assert printed.startswith("warning")
    assert printed.rstrip().endswith(str(raised.value))


def test_a_mistake_in_a_dict_is_shown_on_its_line(storm):
    scenario = tomllib.loads(storm.read_text())
    scenario["policy"]["once"]["timeout"] = 5
    with pytest.raises(retrysim.InputError, match=r"(?s)--> scenario\.toml:.*\| timeout = 5\n"):
        retrysim.run(scenario)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"runs": 0}, "--runs"), ({"shards": 2}, "client"), ({"set": {"seed": object()}}, "cannot hold")],
)
def test_bad_arguments_are_named(storm, options, message):
    with pytest.raises(retrysim.InputError, match=message):
        retrysim.run(storm, **options)


def test_a_path_is_never_taken_for_a_flag():
    with pytest.raises(retrysim.InputError, match="--help"):
        retrysim.run("--help")


def test_a_missing_binary_is_not_bad_input(storm, monkeypatch):
    monkeypatch.setenv("RETRYSIM_BINARY", "absent")
    with pytest.raises(retrysim.Error, match="cannot start") as raised:
        retrysim.run(storm)
    assert not isinstance(raised.value, retrysim.InputError)
