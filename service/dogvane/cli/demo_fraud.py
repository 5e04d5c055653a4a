"""The demo's fraud stream: raw card payments, terminals that are compromised, and chargebacks."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from dogvane.cli.output import percent, plain, styled
from dogvane.cli.readout import Readout
from dogvane_client import AsyncClient, State

PAYMENTS_A_DAY = 1000
INTRODUCTION = (
    "Raw card payments are scored: a time, a customer, a terminal and an amount. Now and then a\n"
    "terminal is compromised, and chargebacks come days later. Ctrl-C ends it."
)

_START = datetime(2026, 1, 1, tzinfo=UTC)
_CUSTOMERS, _TERMINALS = 600, 150
_DAYS_BETWEEN_ATTACKS, _DAYS_OF_ATTACK = 3, 14
_FRAUD_SHARE = 0.9
"""Of the payments at a compromised terminal."""
_MEDIAN_DELAY_DAYS, _DEADLINE_DAYS = 1.5, 10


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
    _attacks: dict[str, _Attack] = field(default_factory=dict)
    _chargebacks: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The ids of frauds, by the number of the payment with which their chargeback comes."""

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        self._usual_amounts = self._random.lognormal(3.5, 0.6, _CUSTOMERS)

    async def play(self, client: AsyncClient, model: str, count: int, readout: Readout) -> State:
        """Score the next `count` payments, and send the chargebacks that come meanwhile."""
        ids = range(self.drawn, self.drawn + count)
        payments = [self._payment(number, readout) for number in ids]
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
                    f"day {self.drawn // PAYMENTS_A_DAY}: terminal {payment['terminal']} is caught,"
                    f" at {percent(prediction['probability'] or 0)}."
                )
                readout.note(f"{styled(caught, fg='green')} {plain(reason)}")
        due = [(id_, 1) for number in ids for id_ in self._chargebacks.pop(number, ())]
        if due:
            await client.label(model, due, wait=True)
        return await client.state(model)

    def _payment(self, number: int, readout: Readout) -> dict[str, str | float]:
        random, day = self._random, number // PAYMENTS_A_DAY
        if number % (_DAYS_BETWEEN_ATTACKS * PAYMENTS_A_DAY) == 0:
            attacks = self._attacks.items()
            self._attacks = {name: one for name, one in attacks if day - one.day < _DAYS_OF_ATTACK}
            victim = f"t{random.integers(_TERMINALS)}"
            self._attacks[victim] = _Attack(day)
            readout.note(styled(f"day {day}: terminal {victim} is compromised", fg="yellow"))
        customer, terminal = int(random.integers(_CUSTOMERS)), f"t{random.integers(_TERMINALS)}"
        if terminal in self._attacks and random.random() < _FRAUD_SHARE:
            days = min(_MEDIAN_DELAY_DAYS * random.lognormal(0, 0.6), 0.8 * _DEADLINE_DAYS)
            self._chargebacks[number + int(days * PAYMENTS_A_DAY)].append(number)
        return {
            "time": (_START + timedelta(number / PAYMENTS_A_DAY)).isoformat(timespec="seconds"),
            "customer": f"c{customer}",
            "terminal": terminal,
            "amount": round(float(self._usual_amounts[customer] * random.lognormal(0, 0.4)), 2),
        }
