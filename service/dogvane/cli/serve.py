"""dogvane serve. Its flags are the fields of `Config`."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import click

from dogvane.config import Config
from dogvane.errors import InvalidInput

log = logging.getLogger("dogvane")


def _option(field: dataclasses.Field[Any]) -> click.Option:
    flag, facts = "--" + field.name.replace("_", "-"), field.metadata
    common = {"help": facts["help"], "show_default": bool(field.default)}
    # Where the flag does not accept 0, a default of 0 means that Config computes the value.
    common["default"] = None if field.default == 0 and "least" not in facts else field.default
    if field.type is bool:
        return click.Option(
            ["--no-" + flag[2:] if field.default else flag], is_flag=True, help=facts["help"]
        )
    kind: Any = click.STRING
    if field.type in (int, int | None):
        kind = click.IntRange(facts.get("least", 1), facts.get("most"))
    elif field.type is float:
        kind = click.FloatRange(0, 1e6, min_open=True)
    elif field.type in (Path, Path | None):
        folder = field.name.endswith("_dir")
        kind = click.Path(exists=not folder, file_okay=not folder, dir_okay=folder, path_type=Path)
    return click.Option([flag], type=kind, multiple=field.type == tuple[str, ...], **common)


@click.command("serve", params=[_option(field) for field in dataclasses.fields(Config)])
def command(**flags: Any) -> None:
    """Run the service.

    Without --redis-url it runs a private, durable Valkey in the data directory.
    """
    given: dict[str, Any] = {
        name.removeprefix("no_"): not value if name.startswith("no_") else value
        for name, value in flags.items()
        if value is not None
    }
    try:
        config = Config(**given)
    except InvalidInput as error:
        raise click.UsageError(str(error)) from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)

    from dogvane.app import serve

    store = "" if config.redis_url else f", with its data in {config.data_dir}"
    serve(config, lambda url: log.info("ready at %s%s", url, store))
