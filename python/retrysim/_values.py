"""Python values as TOML and as command-line flags."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import tomlkit
from tomlkit.items import Item

from ._errors import InputError


def _item(value: object) -> Item:
    match value:
        case None:
            return tomlkit.item("none")
        case str() | bool():
            return tomlkit.item(value)
        case Integral():
            return tomlkit.item(int(value))
        case Real():
            return tomlkit.item(float(value))
        case timedelta():
            return tomlkit.item(f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s")
        case os.PathLike():
            return tomlkit.item(os.fsdecode(value))
        case Mapping():
            table = tomlkit.inline_table()
            table.update({str(key): _item(inner) for key, inner in value.items()})
            return table
        case _ if hasattr(value, "tolist"):
            return _item(value.tolist())
        # A set has no order, so results would differ from one process to the next.
        case Iterable() if not isinstance(value, bytes | set | frozenset):
            array = tomlkit.array()
            array.extend([_item(inner) for inner in value])
            return array
    raise InputError(f"error: a scenario cannot hold {value!r}; give text, a number, a list or a dict")


def _section(value: object) -> Item:
    if not isinstance(value, Mapping):
        return _item(value)
    # One key to a line, as in a file, so that an error can point at it.
    holds_tables = all(isinstance(inner, Mapping) for inner in value.values())
    table = tomlkit.table()
    for key, inner in value.items():
        table.add(str(key), _section(inner) if holds_tables else _item(inner))
    return table


def document(scenario: Mapping[str, Any]) -> str:
    """The text of a scenario file."""
    return tomlkit.dumps({key: _section(value) for key, value in scenario.items()})


def spelling(value: object) -> str:
    """A value as it would be typed on the command line."""
    item = _item(value)
    return str(item) if isinstance(item, str) else item.as_string()


def flags(**options: object) -> list[str]:
    """None and False are left out, and a list or a dict repeats its flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={spelling(inner)}" for key, inner in value.items()]
        elif isinstance(value, list | tuple):
            words += [f"{flag}={spelling(inner)}" for inner in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={spelling(value)}")
    return words
