"""What the commands print. Users' text passes through `plain`, so it can only ever be text."""

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich.cells import cell_len, set_cell_size

WEIGHTS_SHOWN = 10
NAME_CELLS = 32
BAR_CELLS = 20
NOTHING = "-"
_METRICS = {
    "metrics": {"precision": "precision", "recall": "recall", "f1": "F1", "log_loss": "log-loss"},
    "ranking": {"average_precision": "average precision", "auc": "AUC"},
}


def plain(text: object) -> str:
    """Text with its control characters, line ends and direction marks spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def encodable(text: str, err: bool = False) -> str:
    """Text with whatever stdout, or stderr, cannot encode spelled out."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    if not "°".encode(encoding, "ignore"):
        text = text.replace("°", " deg")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def echo(text: str, err: bool = False) -> None:
    """Print a line. Its styles are dropped off a terminal."""
    # The stream is named so that a live readout, which swaps it, can keep the line above itself.
    click.echo(encodable(text, err), sys.stderr if err else sys.stdout)


def warn(sentence: object) -> None:
    echo(f"{styled('warning:', fg='yellow')} {plain(sentence)}", err=True)


def styled(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def print_json(value: object, one_line: bool = False) -> None:
    # Only ASCII is written, so no name can hold an escape for the terminal.
    click.echo(json.dumps(value, indent=None if one_line else 2, allow_nan=False))


def print_state(state: Mapping[str, Any], as_json: bool, top: int | None = None) -> None:
    if as_json:
        print_json(state)
    else:
        echo("\n".join(state_lines(state, top)))
    for sentence in warnings_of(state):
        warn(sentence)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """Print columns, each set left or right as its character in `align` says: `<` or `>`."""
    lines = _columns([header, *([plain(cell) for cell in row] for row in rows)], align)
    echo("\n".join([styled(lines[0], bold=True), *lines[1:]]))


def warnings_of(state: Mapping[str, Any]) -> list[str]:
    return [*([state["problem"]] if state.get("problem") else []), *state.get("warnings", ())]


def percent(rate: float | None) -> str:
    if rate is None:
        return NOTHING
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def degrees(radians: float | None) -> str:
    return NOTHING if radians is None else f"{math.degrees(radians):.1f}°"


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def state_lines(state: Mapping[str, Any], top: int | None = None) -> list[str]:
    """A state for people. It may lack what only a server knows, such as a name and a backlog."""
    settings, error, samples = state["settings"], state["error"], state["samples"]
    title = [styled(plain(state["name"]), bold=True)] if state.get("name") else []
    rows = [("samples", _counts(state))]
    if waiting := _waiting(state):
        rows.append(("labels", waiting))
    if error["rolling"] is not None:
        window = min(samples, settings.get("window", samples))
        rolling = styled(percent(error["rolling"]), bold=True)
        majority, previous = percent(error["majority"]), percent(error["previous_label"])
        rows += [
            ("error", f"{rolling} over the last {window:,}, {percent(error['total'])} in all"),
            ("baselines", f"majority class {majority}, previous label {previous}"),
        ]
    for row, names in _METRICS.items():
        metrics = {shown: state["metrics"].get(key) for key, shown in names.items()}
        if known := [f"{name} {value:.3f}" for name, value in metrics.items() if value is not None]:
            rows.append((row, ", ".join(known)))
    if (turned := state.get("score_angle")) is not None:
        rows.append(("scores", f"{degrees(turned)} from the reference's, on the traffic seen"))
    if state["angle"] is not None:
        turn = state["rotation"]
        lately = "" if turn is None else f", turned {degrees(turn)} over the last window"
        rows.append(("angle", f"{degrees(state['angle'])} ({state['angle']:.3f} rad){lately}"))
    rows.append(("drift", _drift(state)))
    if state["drift"]["last"]:
        rows.append(("last alarm", _alarm_summary(state["drift"]["last"])))
    if classes := list(state.get("classes") or ()):
        rows.append(("classes", listed(classes)))
    for number, line in enumerate(_weights(state, top or WEIGHTS_SHOWN)):
        rows.append(("" if number else "weights", line))
    body = [f"  {styled(f'{name:<10}', dim=True)}  {text}" for name, text in rows]
    return ["  ".join([*title, _settings(settings)]), *body]


def update_line(state: Mapping[str, Any]) -> str:
    """A state in one line, for a log."""
    return (
        f"samples {state['samples']:,}  error {percent(state['error']['rolling'])}"
        f"  score angle {degrees(state.get('score_angle'))}  angle {degrees(state['angle'])}"
        f"  alarms {state['drift']['alarms']}"
    )


def alarm_line(alarm: Mapping[str, Any]) -> str:
    moves = [
        f"{_name(move['feature'])} {move['before']:+.2f} to {move['after']:+.2f}"
        for move in alarm["features"][:3]
    ]
    title = styled(f"drift alarm {alarm['number']}", fg="red", bold=True)
    return f"{title} {_alarm_summary(alarm)}" + (f"; {', '.join(moves)}" if moves else "")


def input_line(alarm: Mapping[str, Any]) -> str:
    if alarm["standing"]:
        return f"{styled('input alarm', fg='red', bold=True)} {plain(alarm['message'])}"
    subject = "the predictions" if alarm["feature"] is None else _name(alarm["feature"])
    return f"{styled('input alarm cleared', fg='green')} for {subject} ({plain(alarm['cause'])})"


def _alarm_summary(alarm: Mapping[str, Any]) -> str:
    when = f" ({plain(alarm['time'])})" if alarm.get("time") else ""
    whose = "" if alarm.get("class") is None else f", in {_name(alarm['class'])}"
    return (
        f"at sample {alarm['sample']:,}{when}{whose}: turned {degrees(alarm['turn'])},"
        f" error {percent(alarm['error_before'])} to {percent(alarm['error_after'])}"
    )


def _settings(settings: Mapping[str, Any]) -> str:
    parts = [f"rule {plain(settings.get('rule', 'auto'))}"]
    if settings.get("eta") is not None:
        parts.append(f"eta {settings['eta']:g}" + (" annealed" if settings.get("anneal") else ""))
    if not settings.get("bias", True):
        parts.append("no bias")
    if settings.get("positive") is not None:
        parts.append(f"positive class {_name(settings['positive'])}")
    if settings.get("threshold", 0.5) != 0.5:
        parts.append(f"threshold {settings['threshold']:g}")
    if settings.get("pace", "auto") != "auto":
        parts.append(f"pace {plain(settings['pace'])}")
    if settings.get("label_order") == "prediction":
        parts.append("labels in the order of predictions")
    if settings.get("ignore"):
        parts.append(f"ignores {listed(settings['ignore'], 3)}")
    if settings.get("paused"):
        parts.append(styled("paused", fg="yellow", bold=True))
    return ", ".join(parts)


def _counts(state: Mapping[str, Any]) -> str:
    parts = [f"{state['samples']:,} learned"]
    if state.get("backlog"):
        parts.append(f"{counted(state['backlog'], 'entry', 'entries')} in the backlog")
    if state.get("rejected"):
        parts.append(f"{counted(state['rejected'], 'entry', 'entries')} rejected")
    return ", ".join(parts)


def _waiting(state: Mapping[str, Any]) -> str:
    parts = []
    if state.get("pending"):
        parts.append(f"{counted(state['pending'], 'prediction')} awaiting a label")
    if state.get("held"):
        parts.append(f"{counted(state['held'], 'label')} held")
    if state.get("unstored"):
        parts.append(styled(f"{counted(state['unstored'], 'prediction')} not stored", fg="yellow"))
    return ", ".join(parts)


def _drift(state: Mapping[str, Any]) -> str:
    drift = state["drift"]
    alarms = counted(drift["alarms"], "alarm") if drift["alarms"] else "no alarms"
    if state["settings"].get("drift_sensitivity") == 0:
        return f"{alarms}, detector off"
    return f"{alarms}, detector {'armed' if drift['armed'] else 'warming up'}"


def _weights(state: Mapping[str, Any], most: int) -> list[str]:
    pairs = list(zip(state.get("feature_names", ()), state.get("weights", ()), strict=False))
    if not pairs:
        return []
    # A short list keeps its order, so that the rows of a live readout stay where they are.
    cut = len(pairs) > most
    if cut:
        pairs = sorted(pairs, key=lambda pair: -abs(pair[1]))[:most]
    if state["settings"].get("bias", True):
        pairs.append(("(bias)", state["bias"]))
    largest = max(abs(weight) for _, weight in pairs) or 1.0
    cells = [(_name(name), f"{w:+.4f}" if abs(w) < 1e6 else f"{w:+.3e}") for name, w in pairs]
    lines = [
        f"{line}  {_bar(weight / largest)}".rstrip()
        for line, (_, weight) in zip(_columns(cells, "<>"), pairs, strict=True)
    ]
    notes = [f"the {most} largest"] if cut else []
    if classes := state.get("classes"):
        notes.append(f"for {_name(state['settings'].get('positive') or next(iter(classes)))}")
    return [", ".join(notes), *lines] if notes else lines


def _bar(share: float) -> str:
    bar = ("■" if encodable("■") == "■" else "#") * round(abs(share) * BAR_CELLS)
    return styled(bar, fg="cyan" if share > 0 else "magenta") if bar else ""


def _name(text: object) -> str:
    shown = plain(str(text)[: 4 * NAME_CELLS])
    return shown if cell_len(shown) <= NAME_CELLS else set_cell_size(shown, NAME_CELLS - 3) + "..."


def listed(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(_name, names[:most])) + rest


def _columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return ["  ".join(map(padded, row, widths, align)).rstrip() for row in rows]
