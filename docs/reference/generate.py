"""Fill in the parts of the reference that come from the source. `make reference` runs this.

Each part stands between `<!--generated:NAME-->` and `<!--end-->`. To change its words, change the
help text or docstring in the source.
"""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from dogvane.api.metrics import Scrape
from dogvane.api.routes import ROUTES
from dogvane.api.traffic import Traffic
from dogvane.cli import COMMANDS
from dogvane.config import MIB, Config
from dogvane.settings import CHANGES, SETTINGS, Settings
from dogvane.telemetry import Telemetry

_MARKED = re.compile(r"(<!--generated:(\w+)-->\n).*?(<!--end-->)", re.DOTALL)


def commands() -> Iterator[str]:
    for name, (_, summary) in COMMANDS.items():
        yield f"- `{name}`: {summary}"


def routes() -> Iterator[str]:
    for route in ROUTES:
        if not route.path.startswith("/static/"):
            text = " ".join((inspect.getdoc(route.handler) or "").split())
            path = route.path.replace("/v1/models/{name}", "…")
            yield f"- `{route.method} {path}`: {text.partition('. ')[0].removesuffix('.')}."


def settings() -> Iterator[str]:
    for key, (kind, about) in SETTINGS.items():
        default = _default(key, getattr(Settings(), key))
        yield f"- `{key}`{'' if key in CHANGES else '†'}{default}: {about.text}{_choices(kind)}"


def flags() -> Iterator[str]:
    return (_flag(field) for field in dataclasses.fields(Config) if "max_" not in field.name)


def limits() -> Iterator[str]:
    return (_flag(field) for field in dataclasses.fields(Config) if "max_" in field.name)


def model_series() -> Iterator[str]:
    return map(_series, Scrape(named=[], others=[], epoch=0).collect())


def replica_series() -> Iterator[str]:
    telemetry = Telemetry()
    # A registered metric shows its labels only once it has a series, so ask the metric itself.
    labels = {
        one._name: one._labelnames for one in vars(telemetry).values() if hasattr(one, "_name")
    }
    for family in (*Traffic(0, bool).collect(), *telemetry.registry.collect()):
        if family.name.startswith("dogvane_"):
            yield _series(family, labels.get(family.name, ()))


def _series(family: Any, labels: tuple[str, ...] = ()) -> str:
    name = family.name.removeprefix("dogvane_") + "_total" * (family.type == "counter")
    names = ",".join(getattr(family, "_labelnames", labels))
    shown = "" if names in ("", "model") else f"{{{names}}}"
    return f"- `{name}{shown}`: {family.documentation}"


def _flag(field: dataclasses.Field[Any]) -> str:
    name = "no-" * (field.default is True) + field.name.replace("_", "-")
    # A path's default depends on the machine.
    shown = field.default and not isinstance(field.default, bool | Path)
    return f"- `--{name}`{_default(name, field.default) if shown else ''}: {field.metadata['help']}"


def _default(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | str):
        return f" (`{str(value).lower()}`)"
    if name.endswith("bytes"):
        return f" ({value // MIB} MiB)"
    return f" ({value:.10g})"


def _choices(kind: Any) -> str:
    """The words that a setting takes, unless it also takes other values."""
    info = types.type_info(kind)
    members = info.types if isinstance(info, types.UnionType) else [info]
    match [one for one in members if one != types.NoneType()]:
        case [types.LiteralType(words)] | [types.DictType(_, types.LiteralType(words))]:
            return f" Values: {', '.join(f'`{word}`' for word in words)}."
    return ""


_PARTS: dict[str, Callable[[], Iterator[str]]] = {
    part.__name__: part
    for part in (commands, routes, settings, flags, limits, model_series, replica_series)
}


def filled(page: str) -> str:
    """The page, with each marked part as the source has it now."""
    return _MARKED.sub(lambda one: one[1] + "\n".join([*_PARTS[one[2]](), one[3]]), page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
