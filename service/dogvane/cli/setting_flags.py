"""A flag for each model setting, made from its declaration."""

import contextlib
import csv
import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import click
from msgspec import inspect

from dogvane.cli.options import Command, Decorator
from dogvane.errors import InvalidSample
from dogvane.rules.registry import RULES
from dogvane.samples.labels import binary_code
from dogvane.settings import CHANGES, SETTINGS, Declared, Settings

_ALIASES = {"types": ["--type"]}
_OFF = object()
"""The value of `--flag off`. None cannot serve, since click uses it for a flag left out."""


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _items(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _pairs(text: str) -> dict[str, str]:
    return dict(item.rsplit("=", 1) for item in _items(text))


def _read(text: str, kind: inspect.Type) -> Any:
    """The value of this type that a flag's text spells. Raises ValueError."""
    match kind:
        case inspect.LiteralType(values) if text in values:
            return text
        case inspect.StrType():
            return text
        case inspect.IntType():
            return int(text)
        case inspect.FloatType():
            return _number(text)
        case inspect.ListType(item):
            return [_read(one, item) for one in _items(text)]
        case inspect.DictType(_, value):
            return {key: _read(one, value) for key, one in _pairs(text).items()}
        case inspect.StructType(_, fields):
            names, items = [field.name for field in fields], _items(text)
            given = (
                _pairs(text) if "=" in text else dict(zip(names[: len(items)], items, strict=True))
            )
            return {key: _number(one) for key, one in given.items()}
        case inspect.UnionType(members):
            # Try fixed words such as "open" first, and text before numbers, so labels stay text.
            first = (inspect.LiteralType, inspect.StrType)
            for member in sorted(members, key=lambda one: not isinstance(one, first)):
                with contextlib.suppress(ValueError):
                    return _read(text, member)
    raise ValueError(text)


class _Value(click.ParamType[Any]):
    """A setting as people type it. JSON may stand in for that."""

    name = "text"

    def __init__(self, kind: inspect.Type, metavar: str, off: bool) -> None:
        self._kind, self._metavar, self._off = kind, metavar, off

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return [rv]  # A name may hold spaces.

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if self._off and value == "off":
                return _OFF
            if value.lstrip().startswith(("[", "{")):
                given = json.loads(value, parse_constant=_number, parse_float=_number)
                if isinstance(given, _containers(self._kind)):
                    return given
                raise ValueError(value)
            return _read(value, self._kind)
        except (ValueError, csv.Error):
            words = _words(self._kind)
            expected = self._metavar + (f" ({', '.join(words)})" if words else "")
            self.fail(f"expected {expected}, not {value!r}", param, ctx)


def _members(kind: inspect.Type) -> Sequence[inspect.Type]:
    return kind.types if isinstance(kind, inspect.UnionType) else [kind]


def _containers(kind: inspect.Type) -> tuple[type, ...]:
    json_type = {inspect.ListType: list, inspect.DictType: dict, inspect.StructType: dict}
    return tuple(json_type[type(one)] for one in _members(kind) if type(one) in json_type)


def _words(kind: inspect.Type) -> list[str]:
    """The fixed words that a setting takes, either as its value or as the values of its pairs."""
    found = [one.value_type if isinstance(one, inspect.DictType) else one for one in _members(kind)]
    return [str(v) for one in found if isinstance(one, inspect.LiteralType) for v in one.values]


def _options(key: str, declared: Declared, new: bool) -> list[Decorator]:
    kind, about = inspect.type_info(declared.kind), declared.about
    flag, text = key.replace("_", "-"), about.text
    if isinstance(kind, inspect.BoolType):
        return [
            click.option(f"--{flag}", f"setting_{key}", is_flag=True, help=text),
            click.option(
                f"--no-{flag}", f"setting_no_{key}", is_flag=True, help=f"The opposite of --{flag}."
            ),
        ]
    if about.repeats:
        text += " May be repeated."
    if new and (default := getattr(Settings(), key)) is not None:
        text += f"  [default: {default if isinstance(default, str) else f'{default:g}'}]"
    details: dict[str, Any] = {"type": click.Choice(list(RULES) if key == "rule" else _words(kind))}
    if about.metavar:
        off = not new and inspect.NoneType() in _members(kind)
        metavar = about.metavar + "|off" * off
        details = {"type": _Value(kind, metavar, off), "metavar": metavar}
    flags = [f"--{flag}", *_ALIASES.get(key, ())]
    return [click.option(*flags, f"setting_{key}", multiple=about.repeats, help=text, **details)]


def _given(keys: Sequence[str], arguments: dict[str, Any]) -> dict[str, Any]:
    """Take the flags of these settings out of a command's arguments."""
    settings: dict[str, Any] = {}
    for key in keys:
        value, denied = arguments.pop(f"setting_{key}"), arguments.pop(f"setting_no_{key}", False)
        if isinstance(value, tuple):
            value = functools.reduce(_joined, value) if value else None
        if denied or not (value is None or value is False):
            settings[key] = None if value is _OFF else value
    if "default_label" in settings and "classes" not in settings:
        with contextlib.suppress(InvalidSample):
            settings["default_label"] = binary_code(settings["default_label"], 0)
    return settings


def _joined(first: Any, second: Any) -> Any:
    if _OFF in (first, second):
        return second
    return first | second if isinstance(first, dict) else first + second


def _with_flags(command: Command, argument: str, table: Mapping[str, Declared]) -> Command:
    @functools.wraps(command)
    def with_settings(**arguments: Any) -> Any:
        given = _given(list(table), arguments)
        return command(**{argument: given}, **arguments)

    for key, declared in reversed(list(table.items())):
        for option in reversed(_options(key, declared, new=table is not CHANGES)):
            option(with_settings)
    return with_settings


def settings_options(command: Command) -> Command:
    """Add a flag for every model setting. The command gets `settings`: only the keys given."""
    return _with_flags(command, "settings", SETTINGS)


def settings_options_but(*keys: str) -> Decorator:
    """The same without `keys`, for a command that has flags of its own by those names."""
    table = {key: declared for key, declared in SETTINGS.items() if key not in keys}
    return lambda command: _with_flags(command, "settings", table)


def changes_options(command: Command) -> Command:
    """The same for the settings that may change while a model learns, as `changes`."""
    return _with_flags(command, "changes", CHANGES)
