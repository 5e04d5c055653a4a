"""`dogvane evaluate`: a file through the server's engine, with no server."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from dogvane.cli.connection import CONNECTION_OPTIONS
from dogvane.cli.file_options import check_output, checked_file, replay_file_options
from dogvane.cli.options import Decorator, Failure, json_option, read_duration
from dogvane.cli.output import NOTHING, counted, echo, percent, print_table
from dogvane.cli.progress import progress_bar
from dogvane.cli.setting_flags import settings_options_but
from dogvane.cli.state_text import print_state
from dogvane.evaluation.ranking import Backtest, Budget, Difference
from dogvane.formats.files.options import FileOptions
from dogvane.rules.registry import RULES
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.settings import Settings
from dogvane_client import Client, DogvaneError
from dogvane_client.files import replacing

if TYPE_CHECKING:
    from dogvane.evaluation.trial import Trial


def _budget(_: click.Context, __: click.Parameter, text: str | None) -> Budget | None:
    if text is None:
        return None
    if daily := re.fullmatch(r"\s*([1-9]\d{0,11})\s*(?:/|per|a)\s*d(?:ay)?\s*", text, re.A | re.I):
        return Budget(per_day=int(daily[1]))
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise click.BadParameter(
            f"expected a share such as 0.01 or 1%, or a count such as 100/day, not {text!r}"
        )
    return Budget(share)


def _rules(context: click.Context, flag: click.Parameter, given: Sequence[str]) -> list[str]:
    names = dict.fromkeys(name.strip() for text in given for name in text.split(","))
    return [click.Choice(list(RULES)).convert(name, flag, context) for name in names]


def _output(flag: str, text: str) -> Decorator:
    path = click.Path(dir_okay=False, readable=False, path_type=Path)
    return click.option(flag, type=path, metavar="FILE", help=text)


def _limit(flag: str, default: int, most: int) -> Decorator:
    details: dict[str, Any] = {
        "default": default,
        "show_default": True,
        "help": "The same limit as that of `dogvane serve`.",
    }
    return click.option(flag, type=click.IntRange(2, most), metavar="N", **details)


def _connection_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(CONNECTION_OPTIONS):
        command = option(command)
    return command


@click.command("evaluate")
@click.argument("file")
@replay_file_options
@click.option(
    "--label-delay",
    metavar="DURATION",
    callback=read_duration,
    help="How long a label takes by the clock of --time, such as 7d or 90m.",
)
@click.option(
    "--delay", type=click.IntRange(0), metavar="ROWS", help="How long a label takes, in rows."
)
@click.option(
    "--budget",
    metavar="SHARE|N/day",
    callback=_budget,
    help="How many rows can be reviewed, such as 1% or 100/day.  [default with late labels: 1%]",
)
@click.option(
    "--rule",
    "rules",
    metavar="RULE[,RULE]",
    multiple=True,
    callback=_rules,
    help=f"How the model learns: {', '.join(RULES)}. Several are compared.  [default: auto]",
)
@click.option("--compare", is_flag=True, help="Compare every rule.")
@click.option("--like", metavar="MODEL", help="Take the settings of a live model, unless given.")
@_connection_options
@_output("--predictions", "Write each row's prediction as CSV.")
@_output("--plot", "Draw the backtest: .png, .svg or .pdf.")
@_output("--save", "Write the model as JSON, which `dogvane import` reads.")
@_limit("--max-classes", Limits().max_classes, MOST_CLASSES)
@_limit("--max-features", Limits().max_features, 2**28)
@_limit("--max-model-bytes", Limits().max_bytes, 2**40)
@settings_options_but("ignore", "rule", "time")
@json_option
def command(
    file: str,
    options: FileOptions,
    label_delay: float | None,
    delay: int | None,
    budget: Budget | None,
    rules: list[str],
    compare: bool,
    like: str | None,
    predictions: Path | None,
    plot: Path | None,
    save: Path | None,
    max_classes: int,
    max_features: int,
    max_model_bytes: int,
    settings: dict[str, Any],
    as_json: bool,
    **connection: Any,
) -> None:
    """Predict each row of FILE, learn it when its label comes, and print the model's state.

    FILE is CSV, Parquet, Arrow, JSON or JSON Lines, or - for stdin. No server is needed. With late
    labels, each row is a case, with the deadlines and refits that it would have in the service.
    """
    if like is not None:
        settings = _settings_like(like, connection, rules) | settings
        options = replace(options, time=options.time or settings.get("time"))
    late = {"--label-time": options.label_time, "--label-delay": label_delay, "--delay": delay}
    if len(flags := [flag for flag, value in late.items() if value is not None]) > 1:
        raise click.UsageError(f"give {flags[0]} or {flags[1]}, not both")
    if options.time is None and flags and delay is None:
        raise click.UsageError(f"{flags[0]} needs --time COLUMN; for rows, use --delay")
    if options.time is None and budget is not None and budget.per_day:
        raise click.UsageError("a budget for each day needs --time COLUMN")
    rules = list(dict.fromkeys([*rules, *RULES])) if compare else rules
    if len(rules) > 1 and (predictions or save):
        raise click.UsageError("--predictions and --save are for one rule at a time")
    for flag, path in {"--predictions": predictions, "--plot": plot, "--save": save}.items():
        check_output(flag, path, file)
    if plot is not None:
        from dogvane.plots.canvas import format_of

        format_of(plot)
    limits = Limits(max_features=max_features, max_classes=max_classes, max_bytes=max_model_bytes)
    first, *_ = _settings_for_each(rules, settings) or [settings]
    with ExitStack() as stack:
        reading = checked_file(file, options, settings=first, limits=limits)
        samples = stack.enter_context(reading)
        # Imported only now, so that a fault in the file is reported without waiting for numba.
        from dogvane.evaluation.doubts import doubts
        from dogvane.evaluation.history import History
        from dogvane.evaluation.trial import Plan, run_trial
        from dogvane.formats.saved.models import export_model
        from dogvane.history.saved import RECORDS_PER_PART, with_history

        history = History(samples)
        _print_notes(history.notes + doubts(history, options))
        budget = Budget() if plot and not budget else budget
        plan = Plan(delay_seconds=label_delay, delay_rows=delay, budget=budget)
        output = None
        if predictions is not None:
            output = stack.enter_context(predictions.open("w", encoding="utf-8"))
        trials = []
        implied = settings | samples.settings
        for given in _settings_for_each(rules, implied) or [implied]:
            with progress_bar("learning") as progress:
                trials.append(run_trial(history, given, limits, plan, progress, output))
    _print_notes(trials[0].notes)
    if save is not None:
        with replacing(save) as written:
            histories = trials[0].entities.parts(RECORDS_PER_PART)
            written.write(with_history(export_model(trials[0].model), histories))
    if plot is not None:
        from dogvane.plots.backtest import draw_backtest

        draw_backtest(plot, {t.model.settings.rule: t.backtest for t in trials if t.backtest})
    _print_trials(trials, file, as_json)


def _settings_like(name: str, connection: Mapping[str, Any], rules: list[str]) -> dict[str, Any]:
    """A live model's settings and types, less those that concern only a server or only its rule."""
    try:
        with Client(**connection) as client:
            found = client.schema(name)
    except DogvaneError as error:
        raise Failure(str(error)) from None
    settings: dict[str, Any] = dict(found["settings"])
    left_out = {"paused", "snapshot_every_seconds"}
    if rules and (own := RULES.get(settings["rule"])):
        left_out |= own.takes.keys() - {key for rule in rules for key in RULES[rule].takes}
        if any(RULES[rule].takes != own.takes for rule in rules):
            left_out.add("refit")
    types = {f["name"]: f["type"] for f in found["features"] if f["type"] not in (None, "number")}
    settings["types"] = {**types, **(settings.get("types") or {})} or None
    return {
        key: value
        for key, value in settings.items()
        if key in Settings.__struct_fields__ and key not in left_out and value is not None
    }


def _settings_for_each(rules: Sequence[str], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The settings under each rule. One that only some of the rules take goes to those."""
    special = {key for rule in rules for key in RULES[rule].takes}
    return [
        {k: v for k, v in settings.items() if k in RULES[rule].takes or k not in special}
        | {"rule": rule}
        for rule in rules
    ]


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        echo(f"note: {note}", err=True)


def _print_trials(trials: Sequence["Trial"], file: str, as_json: bool) -> None:
    """The first one's state, as `feed` would give it, and then how they all did."""
    from dogvane.formats.state import State, timestamp

    state = State(
        **msgspec.structs.asdict(trials[0].model.report()),
        name="stdin" if file == "-" else Path(click.format_filename(file)).name.partition(".")[0],
        generation="00000000",
        position="0-0",
        backlog=0,
        pending=trials[0].cases.pending,
        held=trials[0].cases.held,
        updated_at=timestamp(),
    )
    shown, backtest = msgspec.to_builtins(state), trials[0].backtest
    shown["settings"]["keep_cases_seconds"] = trials[0].model.settings.keep_seconds
    if backtest:
        shown["backtest"] = msgspec.to_builtins(backtest)
    differences = [None, *(trial.difference_from(trials[0]) for trial in trials[1:])]
    if len(trials) > 1:
        shown["comparison"] = [
            trial.summary() | ({"difference": msgspec.to_builtins(found)} if found else {})
            for trial, found in zip(trials, differences, strict=True)
        ]
    print_state(shown, as_json)
    if as_json or not (backtest or len(trials) > 1):
        return
    header = ["rule", "error", "CPU"]
    echo("")
    if backtest:
        header += ["average precision", "AUC", "precision", "recall", "flagged a day"]
        header += ["threshold", "mean probability"]
        flagged = (
            f"{backtest.per_day:,} a day" if backtest.per_day else f"{100 * backtest.budget:g}%"
        )
        echo(
            f"backtest of {counted(backtest.rows, 'row')}, {backtest.positives:,} positive"
            f" ({percent(backtest.positives / max(backtest.rows, 1))});"
            f" the top {flagged} by score are flagged"
        )
    print_table(header, list(map(_row, trials)), "<" + ">" * (len(header) - 1))
    for trial, found in zip(trials, differences, strict=True):
        if found is not None:
            echo(_difference_text(trial, trials[0], found))


def _row(trial: "Trial") -> list[str]:
    settings, error = trial.model.settings, trial.model.report().error.total
    row = [settings.rule, percent(error), f"{trial.cpu_seconds:.2f} s"]
    return row + (_figures(trial.backtest) if trial.backtest else [])


def _figures(found: Backtest) -> list[str]:
    areas = [
        NOTHING if area is None else f"{area:.3f}" for area in (found.average_precision, found.auc)
    ]
    shares = found.flagged_by_day.values()
    days = f"{percent(min(shares))} to {percent(max(shares))}" if shares else NOTHING
    threshold = NOTHING if found.threshold is None else str(found.threshold)
    mean = percent(found.mean_probability)
    return [*areas, percent(found.precision), percent(found.recall), days, threshold, mean]


def _difference_text(trial: "Trial", first: "Trial", found: Difference) -> str:
    verdict = "" if found.low > 0 or found.high < 0 else ", which chance could explain"
    return (
        f"average precision of {trial.model.settings.rule} less {first.model.settings.rule}:"
        f" {found.average_precision:+.3f} (95% interval {found.low:+.3f} to {found.high:+.3f})"
        f"{verdict}"
    )
