"""`dogvane fit`: online or batch passes of the standard perceptron over a finite set."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.file_options import check_output, checked_file, file_options
from dogvane.cli.options import Failure, json_option
from dogvane.cli.output import counted, echo, percent, plain, print_json, print_table
from dogvane.cli.progress import progress_bar
from dogvane.formats.files.options import FileOptions
from dogvane.settings import DEFAULT_ETA
from dogvane_client.files import replacing

if TYPE_CHECKING:
    from dogvane.theory.batch_fit import Fit, Mode

LINES_NAMED = 6
WEIGHTS_SHOWN = 20

_OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)


def _rate(ctx: click.Context, param: click.Parameter, eta: float) -> float:
    if not 0 < eta <= 1e6:
        raise click.BadParameter(f"it must be above 0 and at most 1e6, not {eta}")
    return eta


def _numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        if all(map(math.isfinite, numbers := [float(x) for x in text.strip("[] ").split(",")])):
            return numbers
    except ValueError:
        pass
    raise click.BadParameter(f"expected something like 1,0 or 1,0,-0.5, not {text!r}")


@click.command("fit")
@click.argument("file")
@click.option(
    "--mode",
    type=click.Choice(["online", "batch"]),
    default="online",
    show_default=True,
    help="Step on one misclassified sample, picked at random, or on the sum of them all.",
)
@click.option(
    "--eta",
    default=DEFAULT_ETA,
    show_default=True,
    callback=_rate,
    metavar="RATE",
    help="The step size.",
)
@click.option(
    "--initial-weights",
    callback=_numbers,
    metavar="W,W,...",
    help="The start: a weight for each feature, then the bias if wished.  [default: random]",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Fixes the random start and the online picks.  [default: 0]",
)
@click.option(
    "--max-steps",
    type=click.IntRange(0, 10**15),
    metavar="N",
    help="Stop after this many.  [default: a million, fewer for a large set]",
)
@click.option(
    "--no-bias", is_flag=True, help="Learn no bias, so the boundary passes through the origin."
)
@click.option("--scale", is_flag=True, help="Step as if each feature were standardized.")
@click.option("--positive", metavar="CLASS", help="The class to set against the others.")
@file_options
@click.option(
    "--save",
    type=_OUTPUT,
    metavar="FILE",
    help="Write the result as a model, which `dogvane import` reads.",
)
@click.option(
    "--plot",
    type=_OUTPUT,
    metavar="FILE",
    help="Draw the boundary's path, in a .png, .svg or .pdf file. Two features only.",
)
@json_option
def command(
    file: str,
    mode: "Mode",
    eta: float,
    initial_weights: list[float] | None,
    seed: int,
    max_steps: int | None,
    no_bias: bool,
    scale: bool,
    positive: str | None,
    options: FileOptions,
    save: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Step over the samples of FILE until none is misclassified, or else keep the best weights.

    FILE is CSV, JSON or JSON Lines, or - for stdin, with numbers for features. No server is needed.
    """
    _check_outputs(file, save, plot)
    given = {} if positive is None else {"positive": positive}
    with checked_file(file, options, settings=given) as samples:
        # Imported only now, so that a fault in the file is reported without waiting for numba.
        from dogvane.formats.saved.models import export_model
        from dogvane.model.fit_table import finite_set, model_of
        from dogvane.model.settings_checks import parse_settings
        from dogvane.samples.limits import Limits
        from dogvane.theory.batch_fit import fit

        data = finite_set(samples.batches(), parse_settings(samples.settings, Limits()))
        lines = [int(line) for part in samples.parts() for line in part.lines]
    if plot is not None and len(data.names) != 2:
        raise Failure(f"--plot needs two features, not {len(data.names)}; see --ignore")
    with progress_bar("fitting") as progress:
        result = fit(
            data.values,
            data.positive,
            mode=mode,
            eta=eta,
            start=initial_weights,
            seed=seed,
            bias=not no_bias,
            scale=scale,
            max_steps=max_steps,
            sample_weights=data.weights,
            progress=progress,
        )
    if save is not None:
        with replacing(save) as written:
            written.write(export_model(model_of(result, data, eta, not no_bias)))
    if plot is not None:
        from dogvane.plots.boundary import plot_fit

        outcome = "separated" if result.separated else "not separated"
        plot_fit(
            result,
            data.values,
            data.positive,
            plot,
            title=f"{mode.capitalize()} mode: {outcome} after {counted(result.steps, 'step')}",
            names=[plain(name)[:50] for name in data.names],
            classes=[plain(name)[:20] for name in data.classes or "01"],
        )

    witnesses = [lines[row] for row in result.witnesses]
    shown = {
        "mode": mode,
        "separated": result.separated,
        "separable": result.separable,
        "reason": _reason(result, witnesses, len(data.names), not no_bias, scale),
        "conflicting_lines": witnesses,
        "steps": result.steps,
        "best_step": result.best_step,
        "samples": len(lines),
        "mistakes": result.mistakes,
        "error": result.mistakes / len(lines),
        "classes": data.classes,
        "feature_names": data.names,
        "weights": result.weights.tolist(),
        "bias": result.bias,
    }
    if as_json:
        print_json(shown)
    else:
        _print(shown, not no_bias)


def _check_outputs(file: str, save: Path | None, plot: Path | None) -> None:
    check_output("--save", save, file)
    check_output("--plot", plot, file)
    if plot is not None:
        from dogvane.plots.canvas import format_of

        format_of(plot)


def _reason(result: "Fit", witnesses: list[int], features: int, bias: bool, scale: bool) -> str:
    steps = counted(result.steps, "step")
    if result.separated:
        return f"Separated the set in {steps}."
    stopped = f"Stopped at the limit of {steps}"
    boundary = {1: "threshold", 2: "line"}.get(features, "hyperplane")
    boundary += "" if bias else " through the origin"
    advice = "raise --max-steps" + ("" if scale else ", or try --scale")
    if result.separable:
        return f"{stopped}, although a {boundary} does separate the set: {advice}."
    if result.separable is None:
        return f"{stopped}. Either no {boundary} separates the set, or it takes longer: {advice}."
    named = ", ".join(map(str, witnesses[:LINES_NAMED]))
    if len(witnesses) > LINES_NAMED:
        named += f" and {len(witnesses) - LINES_NAMED} more"
    return (
        f"{stopped}: the set is not linearly separable, so the steps would never end."
        f" No {boundary} separates even these few samples (file lines {named})."
    )


def _print(shown: dict[str, Any], bias: bool) -> None:
    mistakes = f"{counted(shown['mistakes'], 'mistake')} in {counted(shown['samples'], 'sample')}"
    echo(shown["reason"])
    if shown["separated"]:
        echo(f"The weights make {mistakes}.")
    else:
        kept = f"Kept the best weights, from step {shown['best_step']:,}"
        echo(f"{kept}: {mistakes} ({percent(shown['error'])}).")
    if shown["classes"]:
        echo(f"A score of 0 or more means {plain(shown['classes'][1])}.")
    weights = list(zip(shown["feature_names"], shown["weights"], strict=True))
    rows = [*weights[:WEIGHTS_SHOWN], *([("(bias)", shown["bias"])] if bias else [])]
    echo("")
    print_table(["feature", "weight"], [(name, f"{w:+.6g}") for name, w in rows], "<>")
    if len(weights) > WEIGHTS_SHOWN:
        echo(f"and {len(weights) - WEIGHTS_SHOWN:,} more, which --json lists")
