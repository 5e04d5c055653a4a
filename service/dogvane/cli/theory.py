"""`dogvane theory`: the stationary law of the normalized perceptron."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dogvane.cli.file_options import check_output
from dogvane.cli.options import json_option
from dogvane.cli.output import echo, print_json, warn
from dogvane.errors import InvalidInput
from dogvane.theory import Law, largest_eta, ranges, stationary_law


def _checked(check: Callable[[Any], None]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def callback(ctx: click.Context, param: click.Parameter, value: Any) -> Any:
        try:
            if value is not None:
                check(value)
        except InvalidInput as error:
            raise click.BadParameter(str(error)) from None
        return value

    return callback


@click.command("theory")
@click.option(
    "--separation",
    type=float,
    required=True,
    callback=_checked(ranges.check_separation),
    metavar="A",
    help="The classes' means lie at +A and -A, in standard deviations.",
)
@click.option(
    "--eta",
    type=float,
    callback=_checked(ranges.check_eta),
    metavar="RATE",
    help="The learning rate.",
)
@click.option(
    "--excess",
    type=float,
    callback=_checked(ranges.check_excess),
    metavar="SHARE",
    help="Instead of --eta: find the largest rate whose error stays within this much of the"
    " Bayes error (0.01 is one point).",
)
@click.option(
    "--features",
    type=int,
    default=2,
    show_default=True,
    callback=_checked(ranges.check_features),
    metavar="N",
    help="The number of features. With more than two, eta must be small.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the law over a simulated histogram, in a .png, .svg or .pdf file.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="The seed of the simulation in --plot.",
)
@json_option
def command(
    separation: float,
    eta: float | None,
    excess: float | None,
    features: int,
    plot: Path | None,
    seed: int,
    as_json: bool,
) -> None:
    """Compute where the normalized perceptron's weights settle, and how fast.

    The classes are two equally likely Gaussians of unit variance, and there is no bias.
    """
    if plot is not None:
        from dogvane.plots.canvas import format_of

        format_of(plot)
        check_output("--plot", plot)
    if eta is None and excess is not None:
        eta = largest_eta(separation, excess, features)
    elif eta is None or excess is not None:
        raise click.UsageError("Give either --eta or --excess.")
    law = stationary_law(separation, eta, features)
    warnings = list(law.warnings)
    if plot is not None:
        from dogvane.plots.law import plot_law

        if not plot_law(law, plot, seed):
            warnings.append(
                "The weights settle too slowly to simulate: the plot has the law alone."
            )

    if as_json:
        print_json({**law.shown(), "warnings": warnings})
    else:
        echo("\n".join(_lines(law, excess)))
    for sentence in warnings:
        warn(sentence)


def _lines(law: Law, excess: float | None) -> list[str]:
    method = "the transition density" if law.features == 2 else "the law for small rates"
    found = "" if excess is None else f", the largest for an excess of {excess:g}"
    rows = {
        "eta": f"{law.eta:g}{found}",
        "angle": f"{law.angle_sd:.4g} rad ({math.degrees(law.angle_sd):.4g}°), root mean square",
        "error": f"{law.error:.5g}",
        "Bayes error": f"{law.bayes_error:.5g}",
        "excess": f"{law.excess_error:.3g}",
        "spectral gap": f"{law.spectral_gap:.4g}, or one in {_samples(law.relaxation_samples)}",
    }
    if law.mixing_samples is not None:
        rows["mixing time"] = f"{_samples(law.mixing_samples)}, from the worst start"
    title = f"separation {law.separation:g}, {law.features:,} features, from {method}"
    return [title, *(f"  {name:<12}  {text}" for name, text in rows.items())]


def _samples(count: float) -> str:
    return f"{count:,.0f} samples" if count < 1e7 else f"{count:.3g} samples"
