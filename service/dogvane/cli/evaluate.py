"""`dogvane evaluate`: a file through the server's engine, with no server."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from dogvane.cli.file_options import check_output, checked_file, file_options
from dogvane.cli.options import Decorator, json_option
from dogvane.cli.output import NOTHING, counted, echo, percent, print_table
from dogvane.cli.progress import progress_bar
from dogvane.cli.setting_flags import settings_options_but
from dogvane.cli.state_text import print_state
from dogvane.errors import InvalidInput
from dogvane.evaluation.delays import seconds_in
from dogvane.formats.files.model_file import write_whole
from dogvane.formats.files.options import FileOptions
from dogvane.rules.registry import RULES
from dogvane.samples.limits import MOST_CLASSES, Limits

if TYPE_CHECKING:
    from dogvane.evaluation.ranking import Backtest
    from dogvane.evaluation.trial import Trial


def _duration(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else seconds_in(text)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


def _share(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise click.BadParameter(f"expected a share such as 0.01 or 1%, not {text!r}")
    return share


def _rules(context: click.Context, flag: click.Parameter, given: Sequence[str]) -> list[str]:
    names = dict.fromkeys(name.strip() for text in given for name in text.split(","))
    return [click.Choice(list(RULES)).convert(name, flag, context) for name in names]


def _output(flag: str, text: str) -> Decorator:
    path = click.Path(dir_okay=False, readable=False, path_type=Path)
    return click.option(flag, type=path, metavar="FILE", help=text)


def _limit(flag: str, default: int, most: int) -> Decorator:
    details: dict[str, Any] = {"default": default, "show_default": True, "help": "As for serve."}
    return click.option(flag, type=click.IntRange(2, most), metavar="N", **details)


@click.command("evaluate")
@click.argument("file")
@file_options
@click.option("--time", metavar="COLUMN", help="When each row happened: ISO times or seconds.")
@click.option(
    "--label-delay",
    metavar="DURATION",
    callback=_duration,
    help="How long a label takes by the clock of --time, such as 7d or 90m.",
)
@click.option("--delay", type=click.IntRange(0), metavar="ROWS", help="The same, in rows.")
@click.option(
    "--budget",
    metavar="SHARE",
    callback=_share,
    help="The share of rows that can be reviewed.  [default with a delay: 0.01]",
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
    time: str | None,
    label_delay: float | None,
    delay: int | None,
    budget: float | None,
    rules: list[str],
    compare: bool,
    predictions: Path | None,
    plot: Path | None,
    save: Path | None,
    max_classes: int,
    max_features: int,
    max_model_bytes: int,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Predict each row of FILE, learn it when its label comes, and print the model's state.

    FILE is CSV, Parquet, Arrow, JSON or JSON Lines, or - for stdin. No server is needed.
    """
    if label_delay is not None and time is None:
        raise click.UsageError("--label-delay needs --time COLUMN; for rows, use --delay")
    if label_delay is not None and delay is not None:
        raise click.UsageError("give --label-delay or --delay, not both")
    rules = list(dict.fromkeys([*rules, *RULES])) if compare else rules
    if len(rules) > 1 and (predictions or save):
        raise click.UsageError("--predictions and --save are for one rule at a time")
    for flag, path in {"--predictions": predictions, "--plot": plot, "--save": save}.items():
        check_output(flag, path, file)
    if plot is not None:
        from dogvane.plots.canvas import format_of

        format_of(plot)
    limits = Limits(max_features=max_features, max_classes=max_classes, max_bytes=max_model_bytes)
    options = replace(options, time=time)
    first, *_ = _settings_for_each(rules, settings) or [settings]
    with ExitStack() as stack:
        reading = checked_file(file, options, settings=first, limits=limits)
        samples = stack.enter_context(reading)
        # Imported only now, so that a fault in the file is reported without waiting for numba.
        from dogvane.evaluation.doubts import doubts
        from dogvane.evaluation.history import History
        from dogvane.evaluation.trial import DEFAULT_BUDGET, Plan, run_trial
        from dogvane.formats.saved.models import export_model

        history = History(samples)
        _print_notes(history.notes + doubts(history, options))
        budget = DEFAULT_BUDGET if plot and not budget else budget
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
        write_whole(save, export_model(trials[0].model))
    if plot is not None:
        from dogvane.plots.backtest import draw_backtest

        draw_backtest(plot, {t.model.settings.rule: t.backtest for t in trials if t.backtest})
    _print_trials(trials, file, as_json)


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
        pending=0,
        updated_at=timestamp(),
    )
    shown, backtest = msgspec.to_builtins(state), trials[0].backtest
    if backtest:
        shown["backtest"] = msgspec.to_builtins(backtest)
    if len(trials) > 1:
        shown["comparison"] = [trial.summary() for trial in trials]
    print_state(shown, as_json)
    if as_json or not (backtest or len(trials) > 1):
        return
    header = ["rule", "error", "CPU"]
    echo("")
    if backtest:
        header += ["average precision", "AUC", "precision", "recall", "flagged a day"]
        echo(
            f"backtest of {counted(backtest.rows, 'row')}, {backtest.positives:,} positive;"
            f" the top {100 * backtest.budget:g}% by score are flagged"
        )
    print_table(header, list(map(_row, trials)), "<" + ">" * (len(header) - 1))


def _row(trial: "Trial") -> list[str]:
    summary = trial.summary()
    row = [summary["rule"], percent(summary["error"]), f"{trial.cpu_seconds:.2f} s"]
    return row + (_figures(trial.backtest) if trial.backtest else [])


def _figures(found: "Backtest") -> list[str]:
    areas = [
        NOTHING if area is None else f"{area:.3f}" for area in (found.average_precision, found.auc)
    ]
    shares = found.flagged_by_day.values()
    days = f"{percent(min(shares))} to {percent(max(shares))}" if shares else NOTHING
    return [*areas, percent(found.precision), percent(found.recall), days]
