"""A model's state and its alarms, as text for people."""

from typing import TYPE_CHECKING

from dogvane.cli.output import (
    ago,
    aligned,
    counted,
    degrees,
    duration,
    echo,
    encodable,
    listed,
    percent,
    plain,
    print_json,
    short_name,
    styled,
    warn,
)

if TYPE_CHECKING:
    from dogvane_client.shapes import Alarm, InputAlarm, Settings, State, Summary

WEIGHTS_SHOWN = 10
BAR_CELLS = 20
RARE_SHARE = 0.2
"""Below this share of positives, the error says little, and how well they are ranked says more."""


def print_state(state: "State", as_json: bool, top: int | None = None) -> None:
    if as_json:
        print_json(state)
    else:
        echo("\n".join(state_lines(state, top)))
    for sentence in warnings_of(state):
        warn(sentence)


def rare_class_rate(state: "Summary") -> float | None:
    """The share of positives, if they are rare and the model's ranking of them is known."""
    rate = state["metrics"].get("base_rate")
    is_ranked = state["metrics"].get("average_precision") is not None
    return rate if is_ranked and rate is not None and rate < RARE_SHARE else None


def warnings_of(state: "Summary") -> list[str]:
    return [*([state["problem"]] if state.get("problem") else []), *state.get("warnings", ())]


def state_lines(state: "State", top: int | None = None) -> list[str]:
    """A state as a short table. It may lack what only a server knows, such as the backlog."""
    title = [styled(plain(state["name"]), bold=True)] if state.get("name") else []
    rows = [("samples", _counts(state)), ("cases", _cases(state)), ("labels", _freshness(state))]
    if rare_class_rate(state) is None:
        rows += _error_rows(state) + _metric_rows(state)
    else:
        rows += _metric_rows(state)[::-1] + _error_rows(state)
    rows = [(name, text) for name, text in rows if text]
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
    return ["  ".join([*title, _settings(state["settings"])]), *body]


def update_line(state: "State") -> str:
    """A state in one line, for a log."""
    return (
        f"samples {state['samples']:,}  error {percent(state['error']['rolling'])}"
        f"  score angle {degrees(state.get('score_angle'))}  angle {degrees(state['angle'])}"
        f"  alarms {state['drift']['alarms']}"
    )


def alarm_line(alarm: "Alarm") -> str:
    moves = [
        f"{short_name(move['feature'])} {move['before']:+.2f} to {move['after']:+.2f}"
        for move in alarm["features"][:3]
    ]
    title = styled(f"drift alarm {alarm['number']}", fg="red", bold=True)
    return f"{title} {_alarm_summary(alarm)}" + (f"; {', '.join(moves)}" if moves else "")


def input_line(alarm: "InputAlarm") -> str:
    if alarm["standing"]:
        return f"{styled('input alarm', fg='red', bold=True)} {plain(alarm['message'])}"
    subject = "the predictions" if alarm["feature"] is None else short_name(alarm["feature"])
    return f"{styled('input alarm cleared', fg='green')} for {subject} ({plain(alarm['cause'])})"


def _alarm_summary(alarm: "Alarm") -> str:
    when = f" ({plain(alarm['time'])})" if alarm.get("time") else ""
    whose = "" if alarm.get("class") is None else f", in {short_name(alarm['class'])}"
    return (
        f"at sample {alarm['sample']:,}{when}{whose}: turned {degrees(alarm['turn'])},"
        f" error {percent(alarm['error_before'])} to {percent(alarm['error_after'])}"
    )


def _settings(settings: "Settings") -> str:
    parts = [f"rule {plain(settings.get('rule', 'auto'))}"]
    if settings.get("eta") is not None:
        parts.append(f"eta {settings['eta']:g}" + (" annealed" if settings.get("anneal") else ""))
    if not settings.get("bias", True):
        parts.append("no bias")
    if settings.get("positive") is not None:
        parts.append(f"positive class {short_name(settings['positive'])}")
    if settings.get("threshold", 0.5) != 0.5:
        parts.append(f"threshold {settings['threshold']:g}")
    if settings.get("pace", "auto") != "auto":
        parts.append(f"pace {plain(settings['pace'])}")
    if settings.get("label_order") == "prediction":
        parts.append("labels in the order of predictions")
    if entities := settings.get("entities"):
        parts.append(f"history of {listed(entities, 3)}")
    if ignored := settings.get("ignore"):
        parts.append(f"ignores {listed(ignored, 3)}")
    if settings.get("paused"):
        parts.append(styled("paused", fg="yellow", bold=True))
    return ", ".join(parts)


def _counts(state: "State") -> str:
    parts = [f"{state['samples']:,} learned"]
    if state.get("backlog"):
        parts.append(f"{counted(state['backlog'], 'entry', 'entries')} in the backlog")
    if state.get("rejected"):
        parts.append(f"{counted(state['rejected'], 'entry', 'entries')} rejected")
    return ", ".join(parts)


def _cases(state: "State") -> str:
    parts = []
    if state.get("pending"):
        parts.append(f"{state['pending']:,} awaiting a label")
    if state.get("held"):
        parts.append(f"{counted(state['held'], 'label')} held")
    if labels := state.get("labels"):
        for key in ("defaulted", "corrected", "void", "dropped", "kept"):
            if labels[key]:
                parts.append(f"{labels[key]:,} {key}")
    if state.get("unstored"):
        parts.append(styled(f"{counted(state['unstored'], 'prediction')} not stored", fg="yellow"))
    return ", ".join(parts)


def _freshness(state: "State") -> str:
    if not (labels := state.get("labels")):
        return ""
    parts = []
    if labels["last_at"]:
        parts.append(f"the last came {ago(labels['last_at'])}")
    elif state["pending"] and labels["kept"]:  # A backtest has open cases, but keeps none.
        parts.append("none has come yet")
    if labels["silent"]:
        parts.append(styled("silent, so deadlines stand still", fg="yellow"))
    if labels["median_delay_seconds"] is not None:
        parts.append(f"usual delay {duration(labels['median_delay_seconds'])}")
    if labels["complete_through"] and labels["last_at"]:
        parts.append(f"complete through {plain(labels['complete_through'][:16])}Z")
    if labels["refitted_at"]:
        parts.append(f"refitted {ago(labels['refitted_at'])}")
    return ", ".join(parts)


def _error_rows(state: "State") -> list[tuple[str, str]]:
    error, samples = state["error"], state["samples"]
    if error["rolling"] is None:
        return []
    window = min(samples, state["settings"].get("window", samples))
    rolling = styled(percent(error["rolling"]), bold=True)
    majority, previous = percent(error["majority"]), percent(error["previous_label"])
    return [
        ("error", f"{rolling} over the last {window:,}, {percent(error['total'])} in all"),
        ("baselines", f"majority class {majority}, previous label {previous}"),
    ]


def _metric_rows(state: "State") -> list[tuple[str, str]]:
    def known(names: dict[str, str]) -> list[str]:
        values = {shown: state["metrics"].get(key) for key, shown in names.items()}
        return [f"{name} {value:.3f}" for name, value in values.items() if value is not None]

    metrics = known(
        {"precision": "precision", "recall": "recall", "f1": "F1", "log_loss": "log-loss"}
    )
    ranking = known({"average_precision": "average precision", "auc": "AUC"})
    if (rate := rare_class_rate(state)) is not None:
        ranking[0] = f"{styled(ranking[0], bold=True)} at a base rate of {percent(rate)}"
        if (flagged := state["metrics"].get("flagged")) is not None:
            metrics.insert(0, f"{percent(flagged)} flagged")
    return [("metrics", ", ".join(metrics)), ("ranking", ", ".join(ranking))]


def _drift(state: "State") -> str:
    drift = state["drift"]
    alarms = counted(drift["alarms"], "alarm") if drift["alarms"] else "no alarms"
    if state["settings"].get("drift_sensitivity") == 0:
        return f"{alarms}, detector off"
    return f"{alarms}, detector {'armed' if drift['armed'] else 'warming up'}"


def _weights(state: "State", most: int) -> list[str]:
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
    cells = [(short_name(name), f"{w:+.4f}" if abs(w) < 1e6 else f"{w:+.3e}") for name, w in pairs]
    lines = [
        f"{line}  {_bar(weight / largest)}".rstrip()
        for line, (_, weight) in zip(aligned(cells, "<>"), pairs, strict=True)
    ]
    notes = [f"the {most} largest"] if cut else []
    if cut and state["settings"].get("rule", "auto") in ("auto", "forest"):
        notes.append("not counting the numbers' curves")
    if classes := state.get("classes"):
        notes.append(f"for {short_name(state['settings'].get('positive') or next(iter(classes)))}")
    return [", ".join(notes), *lines] if notes else lines


def _bar(share: float) -> str:
    bar = ("■" if encodable("■") == "■" else "#") * round(abs(share) * BAR_CELLS)
    return styled(bar, fg="cyan" if share > 0 else "magenta") if bar else ""
