"""The flags that several commands share."""

import csv
import functools
import json
import math
from collections.abc import Callable, Sequence
from typing import IO, Any

import click

from dogvane.cli.output import echo, plain

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_BINARY = {"1": 1, "true": 1, "0": 0, "-1": 0, "false": 0}
_TYPES = ("number", "category", "text")


class Failure(click.ClickException):
    """An expected failure: one sentence on stderr, and exit status 1."""

    def show(self, file: IO[Any] | None = None) -> None:
        echo(f"dogvane: {plain(self.message)}", err=True)


class _Parsed(click.ParamType[Any]):
    """A flag's text, read by a function that raises ValueError. JSON may stand in for it."""

    name = "text"

    def __init__(self, parse: Callable[[str], Any], example: str) -> None:
        self._parse = parse
        self._example = example

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return [rv]  # A name may hold spaces.

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if value.lstrip().startswith(("[", "{")):
                return json.loads(value, parse_constant=_number, parse_float=_number)
            return self._parse(value)
        except (ValueError, csv.Error):
            self.fail(f"expected something like {self._example}, not {value!r}", param, ctx)


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _items(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _numbers(text: str) -> list[float]:
    return [_number(item) for item in text.split(",")]


def _pairs(text: str) -> dict[str, str]:
    return dict(item.rsplit("=", 1) for item in _items(text))


def _anneal(text: str) -> dict[str, float]:
    if "=" in text:
        return {key: _number(value) for key, value in _pairs(text).items()}
    numbers = _numbers(text)
    return dict(zip(("after", "power", "floor")[: len(numbers)], numbers, strict=True))


def _reference(text: str) -> list[float] | dict[str, float]:
    return {k: _number(v) for k, v in _pairs(text).items()} if "=" in text else _numbers(text)


def _classes(text: str) -> list[str] | str:
    return "open" if text == "open" else _items(text)


def _types(text: str) -> dict[str, str]:
    types = _pairs(text)
    if not set(types.values()) <= set(_TYPES):
        raise ValueError(text)
    return types


_NUMBER = _Parsed(_number, "0.5")
_SETTINGS: dict[str, dict[str, Any]] = {
    "rule": {
        "type": click.Choice(["auto", "normalized", "standard"]),
        "help": "How the model learns.  [default: auto]",
    },
    "eta": {
        "type": _NUMBER,
        "metavar": "RATE",
        "help": "The learning rate; not for auto.  [default: 0.05]",
    },
    "anneal": {
        "type": _Parsed(_anneal, "1000,0.5,0.001"),
        "metavar": "AFTER[,POWER[,FLOOR]]",
        "help": "Lower the rate at sample n to max(FLOOR, eta*(1 + n/AFTER)^-POWER).",
    },
    "no_bias": {"is_flag": True, "help": "Learn no threshold: the boundary meets the origin."},
    "bias": {"is_flag": True, "help": "Learn a threshold, the default. Overrides --no-bias."},
    "initial_weights": {
        "type": _Parsed(_numbers, "1,0"),
        "metavar": "W,W,...",
        "help": "Where the weights start; not for auto.",
    },
    "reference": {
        "type": _Parsed(_reference, "1,0 or amount=1,age=-0.5"),
        "metavar": "W,W,...",
        "help": "The direction that the angle is measured from; or NAME=W,NAME=W,...",
    },
    "window": {
        "type": int,
        "metavar": "N",
        "help": "Samples in the rolling metrics.  [default: 1000]",
    },
    "classes": {
        "type": _Parsed(_classes, "ham,spam or open"),
        "metavar": "A,B,...|open",
        "help": "The classes' names, or open to take new ones as they come.",
    },
    "feature_names": {
        "type": _Parsed(_items, "amount,age"),
        "metavar": "A,B,...",
        "help": "The order of the features.",
    },
    "positive": {
        "metavar": "CLASS",
        "help": "The class that probability, precision and recall refer to.",
    },
    "threshold": {
        "type": _NUMBER,
        "metavar": "P",
        "help": "The least probability that is labelled positive.  [default: 0.5]",
    },
    "types": {
        "type": _Parsed(_types, "zip=category (or =number, or =text)"),
        "multiple": True,
        "metavar": "NAME=TYPE",
        "help": "Declare a feature a number, category or text. May be repeated.",
    },
    "label_ttl_seconds": {
        "type": _NUMBER,
        "metavar": "SECONDS",
        "help": "How long a prediction waits for its label.  [default: 7 days]",
    },
    "default_label": {
        "metavar": "LABEL",
        "help": "Learn a prediction that expires unlabelled with this label.",
    },
    "drift_sensitivity": {
        "type": _NUMBER,
        "metavar": "S",
        "help": "Higher raises drift alarms sooner; 0 turns them off.  [default: 1]",
    },
}
_CHANGES: dict[str, dict[str, Any]] = {
    key: _SETTINGS[key] | {"help": _SETTINGS[key]["help"].partition("  [default")[0]}
    for key in ("eta", "anneal", "threshold", "window", "reference", "types", "drift_sensitivity")
}
_CHANGES["anneal"] |= {
    "type": _Parsed(lambda text: text if text == "off" else _anneal(text), "1000,0.5,0.001 or off"),
    "metavar": "AFTER[,POWER[,FLOOR]]|off",
}
_CHANGES["reference"] |= {
    "type": _Parsed(lambda text: text if text == "current" else _reference(text), "1,0 or current"),
    "metavar": "W,W,...|current",
}


def settings_options(command: Command) -> Command:
    """Add a flag for every model setting. The command gets `settings`: only the keys given."""
    return _with_flags(command, "settings", _SETTINGS)


def changes_options(command: Command) -> Command:
    """The same for the settings that may change while a model learns, as `changes`."""
    return _with_flags(command, "changes", _CHANGES)


def _with_flags(command: Command, argument: str, table: dict[str, dict[str, Any]]) -> Command:
    @functools.wraps(command)
    def with_settings(**arguments: Any) -> Any:
        given = {key: arguments.pop(f"setting_{key}") for key in table}
        return command(**{argument: _settings(given)}, **arguments)

    for key, details in reversed(table.items()):
        flags = ["--" + key.replace("_", "-"), *(["--type"] if key == "types" else [])]
        click.option(*flags, f"setting_{key}", **details)(with_settings)
    return with_settings


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    bias, no_bias, types = given.pop("bias", False), given.pop("no_bias", False), given.pop("types")
    settings = {key: value for key, value in given.items() if value is not None}
    if bias or no_bias:
        settings["bias"] = bias
    if settings.get("anneal") == "off":
        settings["anneal"] = None
    if not all(isinstance(declared, dict) for declared in types):
        raise click.BadParameter("expected NAME=TYPE, or a JSON object", param_hint="--types")
    if types:
        settings["types"] = {name: kind for declared in types for name, kind in declared.items()}
    if "default_label" in settings and "classes" not in settings:
        label = settings["default_label"]
        settings["default_label"] = _BINARY.get(label.strip().lower(), label)
    return settings


def client_options(command: Command) -> Command:
    """Add the flags that say where the server is. The command gets a `client`."""

    @functools.wraps(command)
    def with_client(
        url: str, token: str | None, ca_file: str | None, retry_seconds: float, **arguments: Any
    ) -> Any:
        # Imported late, so that --help and the commands without a server do not pay for httpx.
        import dogvane_client

        try:
            with dogvane_client.Client(
                url, token, ca_file=ca_file, retry_seconds=retry_seconds, on_retry=_say_retrying
            ) as client:
                return command(client=client, **arguments)
        except dogvane_client.Unauthorized as error:
            hint = "" if token else " (give it with --token or DOGVANE_TOKEN)"
            raise Failure(f"{error}{hint}") from None
        except dogvane_client.DogvaneError as error:
            raise Failure(str(error)) from None

    for option in reversed(_CLIENT_OPTIONS):
        option(with_client)
    return with_client


def _say_retrying(error: Exception, failures: int) -> None:
    # Once for each outage, and only when it has outlasted the first few quick tries.
    if failures == 7:
        echo(f"dogvane: still trying: {plain(error)}", err=True)


_CLIENT_OPTIONS: list[Decorator] = [
    click.option(
        "--url",
        default="http://127.0.0.1:8421",
        show_default=True,
        metavar="URL",
        help="The server; or several replicas, with commas between them.",
    ),
    click.option("--token", metavar="TOKEN", help="The bearer token, if the server asks for one."),
    click.option("--ca-file", metavar="FILE", help="The certificates to trust for HTTPS."),
    click.option(
        "--retry-seconds",
        type=click.FloatRange(min=0),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How long a failing request is tried again.",
    ),
]

json_option: Decorator = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else."
)
