"""The demo's fraud stream: raw card payments, terminals that are compromised, and chargebacks."""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, percent, plain, styled
from dogvane.cli.readout import Readout
from dogvane_client import AsyncClient, State

PAYMENTS_A_DAY = 1000
INTRODUCTION = (
    "Raw card payments are scored: a time, a customer, a terminal and an amount. Now and then a\n"
    "terminal is compromised, and chargebacks come days later. The samples and metrics below\n"
    "count a payment only after its deadline of ten days, so they start late. Ctrl-C ends it."
)

_START = datetime(2026, 1, 1, tzinfo=UTC)
_CUSTOMERS, _TERMINALS = 600, 150
_DAYS_BETWEEN_ATTACKS, _DAYS_OF_ATTACK = 3, 14
_FRAUD_SHARE = 0.9
"""Of the payments at a compromised terminal."""
_MEDIAN_DELAY_DAYS, _DEADLINE_DAYS = 1.5, 10
_HISTORY_DAYS, _WRONG_LABELS = 30, 100


async def create(client: AsyncClient, model: str, payments_a_second: int) -> State:
    return await client.create(
        model,
        time="time",
        entities=["customer", "terminal"],
        default_label=0,
        label_ttl_seconds=_DEADLINE_DAYS * PAYMENTS_A_DAY / payments_a_second,
    )


@dataclass
class _Attack:
    day: int
    caught: bool = False


@dataclass
class FraudStream:
    """Plays the stream into a model, and says when a terminal is compromised and when caught."""

    seed: int
    drawn: int = 0
    start: datetime = _START
    per_day: int = PAYMENTS_A_DAY
    terminals: int = _TERMINALS
    _attacks: dict[str, _Attack] = field(default_factory=dict)
    _chargebacks: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The ids of frauds, by the number of the payment with which their chargeback comes."""

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        self._usual_amounts = self._random.lognormal(3.5, 0.6, _CUSTOMERS)

    async def play(self, client: AsyncClient, model: str, count: int, readout: Readout) -> State:
        """Score the next `count` payments, and send the chargebacks that come meanwhile."""
        ids = range(self.drawn, self.drawn + count)
        payments = [self._payment(number, readout.note) for number in ids]
        self.drawn += count
        made = await client.predict(model, payments, ids=ids, explain=True)
        for payment, prediction in zip(payments, made, strict=True):
            attack = self._attacks.get(str(payment["terminal"]))
            if attack and not attack.caught and prediction["label"]:
                attack.caught = True
                reasons = [one for one in prediction["contributions"] if "note" in one]
                reason = (
                    max(reasons, key=lambda one: one["contribution"])["note"] if reasons else ""
                )
                caught = (
                    f"day {self.drawn // self.per_day}: terminal {payment['terminal']} is caught,"
                    f" at {percent(prediction['probability'] or 0)}."
                )
                readout.note(f"{styled(caught, fg='green')} {plain(reason)}")
        due = [(id_, 1) for number in ids for id_ in self._chargebacks.pop(number, ())]
        if due:
            await client.label(model, due, wait=True)
        return await client.state(model)

    def files(self) -> dict[str, Sequence[dict[str, object]]]:
        """The tutorial's tables: a history, the day after it, and the labels that come later."""
        end = _HISTORY_DAYS * self.per_day
        rows: list[dict[str, object]] = [
            {"order": f"order-{number}", **self._payment(number, lambda _: None)}
            for number in range(end + self.per_day)
        ]
        due = {fraud: at for at, frauds in self._chargebacks.items() for fraud in frauds}
        for number, row in enumerate(rows[:end]):
            came = due.get(number, end) < end
            row["label"], row["label_time"] = (1, self._time(due[number])) if came else ("", "")
        late = sorted(number for number, at in due.items() if at >= end)
        good = [number for number in range(end, len(rows)) if number not in due][:_WRONG_LABELS]
        return {
            "history.csv": rows[:end],
            "today.csv": rows[end:],
            "chargebacks.csv": [{"id": rows[number]["order"], "label": 1} for number in late],
            "mistakes.csv": [{"id": rows[number]["order"], "label": 1} for number in good],
        }

    def _time(self, number: int) -> str:
        return (self.start + timedelta(number / self.per_day)).isoformat(timespec="seconds")

    def _payment(self, number: int, say: Callable[[str], None]) -> dict[str, str | float]:
        random, day = self._random, number // self.per_day
        if number % (_DAYS_BETWEEN_ATTACKS * self.per_day) == 0:
            attacks = self._attacks.items()
            self._attacks = {name: one for name, one in attacks if day - one.day < _DAYS_OF_ATTACK}
            victim = f"t{random.integers(self.terminals)}"
            self._attacks[victim] = _Attack(day)
            say(styled(f"day {day}: terminal {victim} is compromised", fg="yellow"))
        customer, terminal = int(random.integers(_CUSTOMERS)), f"t{random.integers(self.terminals)}"
        if terminal in self._attacks and random.random() < _FRAUD_SHARE:
            days = min(_MEDIAN_DELAY_DAYS * random.lognormal(0, 0.6), 0.8 * _DEADLINE_DAYS)
            self._chargebacks[number + int(days * self.per_day)].append(number)
        return {
            "time": self._time(number),
            "customer": f"c{customer}",
            "terminal": terminal,
            "amount": round(float(self._usual_amounts[customer] * random.lognormal(0, 0.4)), 2),
        }


def write_files(folder: Path, seed: int) -> None:
    """Write the tutorial's CSV files, with times that end last midnight. No file is overwritten."""
    # Whole days give every run the same hours, and so the same backtest.
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight - timedelta(_HISTORY_DAYS + 1)
    # A smaller business than the live demo's, so that each step of the tutorial takes seconds.
    stream = FraudStream(seed, start=start, per_day=200, terminals=60)
    tables = {folder / name: rows for name, rows in stream.files().items()}
    if taken := [path for path in tables if path.exists()]:
        raise Failure(f"{taken[0]} exists already; remove it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, rows in tables.items():
        with path.open("x", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        echo(f"wrote {counted(len(rows), 'row')} to {plain(str(path))}", err=True)
