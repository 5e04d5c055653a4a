"""A storm's fraud team, whose labels are late, wrong, taken back or never sent.

Deadlines and refits fall at times that depend on the run, so there is no unbroken run to compare
with. Instead each case is compared with this producer's own record, and the model, bit for bit,
with one pass over the entries of its stream.
"""

import itertools
import time
from collections import Counter, defaultdict

import pytest

from dogvane.cases.learner import CaseLearner
from dogvane.formats.saved.entries import Kind
from dogvane.formats.saved.models import import_model, pack_model
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.owner.fold import Fold
from dogvane.samples.limits import Limits
from tests.faults.observed import RECORDED_MODEL
from tests.faults.producers import PATIENCE_SECONDS, Producer, all_stored
from tests.support.api import Remote, essence
from tests.support.waiting import eventually

_VOID, _WITHDRAWN = {"void": True}, {"label": None}
_GOOD, _FRAUD = {"label": 0}, {"label": 1}
_EVENTS_PER_CUSTOMER = 100
_SERVED = ("label", "score", "version")


class Correcting(Producer):
    def __init__(self, storm):
        settings = {"default_label": 0, "label_ttl_seconds": 3, "void_flagged": True}
        super().__init__(storm, RECORDED_MODEL, **settings, entities=["customer"])
        self.sent = Counter()
        """How many of each kind of thing it has sent."""
        self._served, self._verdicts, self._customer_of = {}, {}, {}
        self._plain = []
        """The customer and the label of each sample that had no id."""
        self._due = defaultdict(list)
        """The labels to send, by turn."""
        self._turn, self._paused, self._customers = 0, False, 1

    def run(self, count):
        self._customers = max(1, count // _EVENTS_PER_CUSTOMER)
        super().run(count)
        self._pause(False)
        while self._due:
            self._send_labels()

    def refit(self, key, *, wait):
        """Ask for a refit, once the model is not paused. A repeat under the key starts no other."""
        route = f"/refit?timeout={2 * wait}"
        self._send("POST", route, None, key, lambda reply: "labels" in reply or not wait, [409])

    def expected(self):
        """Close every case, refit, and check the cases. Gives the state of the offline replay."""
        model = Remote(self._storm.servers[0], self.name)

        def closed():
            self._send("POST", "/labels", {"complete_through": time.time()})
            return (state := model.get())["pending"] + state["held"] + state["backlog"] == 0

        eventually(closed, PATIENCE_SECONDS, interval=0.2)
        self.refit("last", wait=True)
        outcomes = {id_: self._outcome(id_) for id_ in self._served}
        self._check_cases(model, outcomes)
        self._check_history(model, outcomes)
        replayed, state = self._replayed(), model.get()
        taught = sum(status != "void" for status, _ in outcomes.values())
        assert state["samples"] == taught + len(self._plain)
        assert state["rejected"] == 0
        served = import_model(model.http.get(f"{model.path}/export?cases=false").content, Limits())
        assert pack_model(served) == pack_model(replayed)
        return self.compared_of(replayed)

    def compared(self, state):
        """A silence may begin at any time once the labels have ended."""
        return {key: value for key, value in essence(state).items() if "warning" not in key}

    def _teach(self, start, block):
        rng, (values, labels) = self._rng, block
        rows = [
            {"x": x, "y": y, "customer": f"c{number % self._customers}"}
            for number, (x, y) in enumerate(values.tolist(), start)
        ]
        if rng.random() < (0.3 if self._paused else 0.05):
            self._pause(not self._paused)
        if rng.random() < 0.15:
            self._send_samples(rows, labels.tolist())
        else:
            self._predict([str(start + n) for n in range(len(rows))], rows, labels.tolist())
        self._send_labels()
        if rng.random() < 0.1:  # The storm's gaps may look like a silence.
            self._send("POST", "/labels", {"complete_through": time.time()})

    def _pause(self, paused):
        self._send("PATCH", "", {"paused": paused}, f"pause-{self._turn}-{paused}")
        self._paused = paused

    def _send_samples(self, rows, labels):
        samples = [{"features": r, "label": y} for r, y in zip(rows, labels, strict=True)]
        self._send("POST", "/samples", samples, f"samples-{self._turn}")
        self._plain += [(one["features"]["customer"], one["label"]) for one in samples]

    def _predict(self, ids, rows, labels):
        asked = [{"id": id_, "features": row} for id_, row in zip(ids, rows, strict=True)]
        answers = self._send("POST", "/predict", asked, suffices=all_stored)
        if self._rng.random() < 0.1:
            assert self._send("POST", "/predict", asked, suffices=all_stored) == answers
            self.sent["retried predictions"] += len(asked)
        for id_, row, label, answer in zip(ids, rows, labels, answers or (), strict=False):
            self._served[id_], self._customer_of[id_], turn = answer, row["customer"], self._turn
            for verdict in self._story(label, flagged=answer["label"] == 1):
                self._due[turn := turn + self._rng.choice([1, 1, 4, 30])].append((id_, verdict))

    def _story(self, is_fraud, flagged):
        """All that will be said of a case, in order.

        A case that ends void never has a label or a default on the way, since whether it would be
        learned meanwhile depends on the run.
        """
        right, wrong = (_FRAUD, _GOOD) if is_fraud else (_GOOD, _FRAUD)
        stories = [[right], [wrong, right], [_VOID, right], [wrong, _WITHDRAWN, right]]
        stories += [[_VOID] if flagged else [wrong, _WITHDRAWN], []]
        return self._rng.choices(stories, [20 if is_fraud else 2, 2, 1, 1, 2, 6])[0]

    def _send_labels(self):
        self._turn += 1
        if not (due := self._due.pop(self._turn, None)):
            return
        labels = [{"id": id_, **verdict} for id_, verdict in due]
        reply = self._send("POST", "/labels", labels, f"labels-{self._turn}")
        assert reply is None or reply["accepted"] == len(labels), reply
        replaced = [id_ for id_, verdict in due if verdict != _WITHDRAWN]
        old = [{"id": id_, **_FRAUD} for id_ in replaced if self._verdicts.get(id_) == _FRAUD]
        if old and self._rng.random() < 0.2:  # An old file that is sent again undoes nothing.
            reply = self._send("POST", "/labels", old)
            assert reply is None or len(reply["duplicate"]) == len(old), reply
        for id_, verdict in due:
            again = "corrections" if id_ in self._verdicts else "labels"
            taken_back = "voids" if verdict == _VOID else "withdrawals"
            self.sent[taken_back if verdict.get("label") is None else again] += 1
            self._verdicts[id_] = verdict

    def _outcome(self, id_):
        verdict = self._verdicts.get(id_, _WITHDRAWN)
        if verdict == _VOID or (verdict == _WITHDRAWN and self._served[id_]["label"] == 1):
            return "void", None
        return ("default", 0) if verdict == _WITHDRAWN else ("labelled", verdict["label"])

    def _check_cases(self, model, outcomes):
        pages = [model.get("/cases?limit=10000")]
        while after := pages[-1]["next"]:
            pages.append(model.get(f"/cases?limit=10000&after={after}"))
        cases = list(itertools.chain.from_iterable(page["cases"] for page in pages))
        assert [case["id"] for case in cases] == list(outcomes)
        for case in cases:
            assert (case["status"], case["label"]) == outcomes[case["id"]], case
            assert all(case["prediction"][key] == self._served[case["id"]][key] for key in _SERVED)
        self.sent["defaults"] = sum(status == "default" for status, _ in outcomes.values())

    def _check_history(self, model, outcomes):
        """Over 90 days, a storm's counts decay by far less than one event."""
        told = [(self._customer_of[id_], label) for id_, (_, label) in outcomes.items()]
        events = Counter(customer for customer, _ in told + self._plain)
        frauds = Counter(customer for customer, label in told + self._plain if label == 1)
        for customer, count in events.items():
            found = model.get(f"/entities/customer/{customer}")
            counted = found["events"]["90d"], found["positives"]["90d"]
            assert counted == pytest.approx((count, frauds[customer]), abs=0.3), customer

    def _replayed(self):
        """The model after one pass over its stream. The last refit is worked out here too."""
        entries = self._storm.observer.entries()
        fold = Fold(CaseLearner(Model(parse_settings(self.settings, Limits()))), 0, "")
        *earlier, last = (at for at, entry in enumerate(entries) if entry.kind == Kind.REFITTED)
        self.sent["refits"] = len(earlier) + 1
        fold.apply(entries[:last])
        entries[last].payload = pack_model(fold.cases.job.run())
        fold.apply(entries[last:])
        return fold.model
