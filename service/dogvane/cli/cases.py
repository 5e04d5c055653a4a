"""The commands for what a model keeps about its traffic: `cases`, `entity` and `refit`."""

import gzip
import json
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

import click

from dogvane.cli.connection import model_command
from dogvane.cli.options import Failure
from dogvane.cli.output import ago, aligned, counted, echo, plain, print_json, print_table
from dogvane.cli.state_text import print_state
from dogvane_client import Case, CaseStatus, Client, Entity
from dogvane_client.files import replacing

_OTHER_FORMATS = {".csv", ".tsv", ".parquet", ".arrow", ".feather", ".xlsx"}
_UNKNOWN = "whose labels were not kept"


@model_command
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True)
)
@click.option("--status", type=click.Choice(get_args(CaseStatus)), help="Write only such cases.")
@click.option("--id", "case_id", metavar="ID", help="Print this one case instead.")
@click.option("--erase", is_flag=True, help="Erase the case that --id names.")
def cases(
    client: Client,
    model: str,
    file: str,
    status: CaseStatus | None,
    case_id: str | None,
    erase: bool,
    as_json: bool,
) -> None:
    """Write MODEL's cases to FILE or stdout, as JSON Lines that `evaluate` and `feed` read.

    Void cases are left out, since they must not be learned. With --json it writes a list of all
    cases in full, with their predictions. A FILE whose name ends in .gz is compressed.
    """
    if erase and case_id is None:
        raise click.UsageError("--erase needs --id ID")
    if case_id is None:
        _write_cases(client.cases(model, status=status), model, file, status, as_json)
    elif file != "-" or status:
        raise click.UsageError("--id is for one case, so it takes neither FILE nor --status")
    elif erase:
        client.erase_case(model, case_id)
        _say_erased({"erased": case_id}, f"the case {case_id}", as_json)
    elif as_json:
        print_json(client.case(model, case_id))
    else:
        _print_case(client.case(model, case_id))


@model_command
@click.argument("feature")
@click.argument("value")
@click.option("--erase", is_flag=True, help="Erase the history instead.")
def entity(
    client: Client, model: str, feature: str, value: str, erase: bool, as_json: bool
) -> None:
    """Print the history that MODEL keeps for one VALUE of FEATURE, such as one customer."""
    if erase:
        client.erase_entity(model, feature, value)
        erased = {"erased": {"feature": feature, "value": value}}
        _say_erased(erased, f"the history of {feature} {value}", as_json)
    elif as_json:
        print_json(client.entity(model, feature, value))
    else:
        _print_entity(client.entity(model, feature, value))


@model_command
def refit(client: Client, model: str, as_json: bool) -> None:
    """Refit MODEL from its cases now, and print its state.

    After a refit, labels that were corrected or withdrawn have no effect on the model.
    """
    print_state(client.refit(model), as_json)


def _write_cases(
    found: Iterable[Case], model: str, file: str, status: CaseStatus | None, as_json: bool
) -> None:
    if _OTHER_FORMATS.intersection(suffix.lower() for suffix in Path(file).suffixes[-2:]):
        raise click.UsageError("cases are written as JSON Lines; name a file such as cases.jsonl")
    counts = Counter[str]()

    def counting() -> Iterator[Case]:
        for case in found:
            # An earlier release kept no label once it was learned, and a replay would guess one.
            is_lost = case["status"] == "labelled" and case["label"] is None and not as_json
            counts[kind := _UNKNOWN if is_lost else case["status"]] += 1
            if as_json or kind == status or kind not in ("void", _UNKNOWN):
                yield case

    lines = _as_list(counting()) if as_json else map(_as_sample, counting())
    if file == "-":
        sys.stdout.buffer.writelines(map(str.encode, lines))
    else:
        try:
            with replacing(file) as stream, ExitStack() as stack:
                packed = file.endswith(".gz") and gzip.GzipFile("", "wb", 6, stream)
                (stack.enter_context(packed) if packed else stream).writelines(
                    map(str.encode, lines)
                )
        except OSError as error:
            raise Failure(f"cannot write {file}: {error.strerror}") from None
    unwritten = [_UNKNOWN] if as_json or status else ["void", _UNKNOWN]
    left_out = " and ".join(f"{counts.pop(kind):,} {kind}" for kind in unwritten if kind in counts)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))
    said = f"Wrote {counted(counts.total(), 'case')}" + (f" ({kinds})" if kinds else "")
    echo(said + (f", and left out {left_out}." if left_out else "."), err=True)
    if counts and not (as_json or status):
        name = "FILE" if file == "-" else plain(shlex.quote(file))
        flags = f"--like {plain(model)} --time time --label-time label_time"
        echo(f"To backtest on them: dogvane evaluate {name} {flags}", err=True)


def _as_sample(case: Case) -> str:
    """One line of the file. A default has no label time, so a replay applies it at its deadline."""
    sample = {key: dict(case)[key] for key in ("id", "time", "features", "label", "label_time")}
    if case["weight"] != 1:
        sample["weight"] = case["weight"]
    return json.dumps(sample) + "\n"


def _as_list(found: Iterable[Case]) -> Iterator[str]:
    yield "["
    for number, case in enumerate(found):
        yield (",\n" if number else "\n") + json.dumps(case)
    yield "\n]\n"


def _print_case(case: Case) -> None:
    rows = [("case", case["id"]), ("time", case["time"])]
    if made := case["prediction"]:
        chance = "" if made["probability"] is None else f", probability {made['probability']:.4g}"
        model = f"threshold {made['threshold']:g}, version {made['version']:,}"
        rows.append(("predicted", f"{made['label']}{chance} ({model})"))
    rows.append(("status", _verdict(case["status"], case["label"], case["label_time"])))
    for old in case["replaced"]:
        rows.append(("replaced", _verdict(old["status"], old["label"], old["time"])))
    echo("\n".join(aligned([(name, plain(text)) for name, text in rows], "<<")))
    given = case["features"]
    named = given if isinstance(given, Mapping) else {f"x{n}": x for n, x in enumerate(given)}
    _print_values("feature", named)
    derived = {name: round(x, 3) + 0.0 for name, x in case.get("history", {}).items()}
    _print_values("history, on a log scale", derived)
    if made and (reasons := made.get("contributions")):
        echo("")
        shown = [(r["feature"], f"{r['contribution']:+.3f}", r.get("note", "")) for r in reasons]
        if "baseline" in made:
            shown.append(("(baseline)", f"{made['baseline']:+.3f}", ""))
        print_table(["why it was flagged", "contribution", ""], shown, "<><")


def _print_entity(found: Entity) -> None:
    last_seen = f"last seen {found['last_seen']} ({ago(found['last_seen'])})"
    echo(plain(f"{found['feature']} {found['value']}, {last_seen}") + "\n")
    spans = list(found["events"])
    rows = [
        [kind, *(f"{found[kind][span]:,.1f}" for span in spans)]
        for kind in ("events", "labels", "positives")
    ]
    print_table(["decayed over", *spans], rows, "<" + ">" * len(spans))
    _print_values("class", {name: round(n, 1) for name, n in found.get("classes", {}).items()})
    if numbers := found["numbers"]:
        echo("")
        rows = [[name, f"{n['mean']:,.4g}", f"{n['spread']:,.4g}"] for name, n in numbers.items()]
        print_table(["number", "mean", "spread"], rows, "<>>")


def _verdict(status: CaseStatus, label: object, time: str | None) -> str:
    return status + ("" if label is None else f" {label}") + (f", at {time}" if time else "")


def _print_values(title: str, values: Mapping[str, object]) -> None:
    if values:
        echo("")
        rows = [(name, json.dumps(value, ensure_ascii=False)) for name, value in values.items()]
        print_table([title, "value"], rows, "<<")


def _say_erased(result: object, what: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        echo(f"Erased {plain(what)}. Earlier snapshots and exports are not changed.")
