"""The programs that feed a storm's models. Each has one request in flight, and retries it."""

import contextlib
import random
import time

import httpx
import msgspec

from dogvane.journal.journal import state_of
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from dogvane.samples.sample import batch_of_arrays
from dogvane.settings import Patch
from tests.support.api import PAPER, block_of, essence, gaussians

PATIENCE_SECONDS = 90


class Producer:
    width = 2

    def __init__(self, storm, name, **settings):
        self.name, self.settings, self.retries = name, settings, 0
        self._storm = storm
        self._rng = random.Random(f"{storm.seed} {name}")
        self._history = []
        """The blocks and the patches, in the order in which the model must take them."""

    def run(self, count):
        """Sends its samples evenly over the faults, so that each fault meets some in flight."""
        storm, rng = self._storm, self._rng
        values, labels = gaussians(count, self.width, rng.getrandbits(32))
        start, share = 0, count / (storm.faults + 1)
        while start < count and not storm.over.is_set():
            faults = storm.done.total()
            ahead = start / share - faults if faults < storm.faults else 0
            size = rng.choice([1, 7, 200, 600]) if ahead < 0.8 else 1
            time.sleep(0.02 * (ahead > 0.3))
            self._teach(start, (values[start : start + size], labels[start : start + size]))
            start += size

    def expected(self):
        """The state of a model that met no fault."""
        unbroken = Model(parse_settings(self.settings, Limits()))
        for step in self._history:
            if isinstance(step, Patch):
                unbroken.patch(step)
            else:
                unbroken.learn(batch_of_arrays(*step))
        return self.compared_of(unbroken)

    def compared_of(self, model):
        return self.compared(msgspec.to_builtins(state_of(model, self.name, "", "")))

    def compared(self, state):
        return essence(state)

    def _teach(self, start, block):
        self._send("POST", "/samples", block_of(*block), f"from-{start}")
        self._history.append(block)

    def _send(self, method, route, body, key=None, suffices=lambda _reply: True, passing=()):
        """Bytes are a block; the rest is sent as JSON. Gives the reply, unless the storm is over.

        `passing` are the statuses, beside 503, after which it tries again.
        """
        headers = {"Idempotency-Key": key} if key else {}
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/msgpack"
        elif body is not None:
            body = msgspec.json.encode(body)
        path = f"/v1/models/{self.name}{route}"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._storm.over.is_set():
            assert time.monotonic() < deadline, f"{self.name} took nothing for too long"
            http = self._rng.choice(self._storm.servers).http
            with contextlib.suppress(httpx.TransportError):
                response = http.request(method, path, content=body, headers=headers, timeout=3)
                assert response.status_code in (200, 202, 503, *passing), response.text
                # Now and then the reply is lost on its last leg too.
                if response.is_success and suffices(response.json()) and self._rng.random() > 0.02:
                    return response.json()
            self.retries += 1
            time.sleep(0.02)
        return None


class Large(Producer):
    """Its model's window is too large for the checkpoint to pass through a script."""

    width = 12

    def __init__(self, storm):
        super().__init__(storm, "large", window=1_000_000)

    def run(self, count):
        self._teach("before", gaussians(30_000, self.width, self._storm.seed))
        super().run(count)


class Pausing(Producer):
    """Pauses and resumes its model as it goes."""

    def __init__(self, storm):
        super().__init__(storm, "paused", rule="standard")
        self._kept = None

    def run(self, count):
        super().run(count)
        if self._kept is not None:
            self._toggle("end")

    def _teach(self, start, block):
        if self._rng.random() < 0.1:
            self._toggle(start)
        super()._teach(start, block)
        if self._kept is not None:
            self._kept.append(self._history.pop())

    def _toggle(self, start):
        patch = Patch(paused=self._kept is None)
        self._send("PATCH", "", patch, f"at-{start}")
        self._history += [patch, *(self._kept or ())]
        self._kept = [] if patch.paused else None


class Labelling(Producer):
    """Predicts under ids, and sends the labels later and out of order."""

    def __init__(self, storm):
        super().__init__(storm, "late", **PAPER, label_order="prediction")

    def compared(self, state):
        """The metrics score what was served, which depends on when it was asked."""
        return {key: state[key] for key in ("version", "samples", "rejected", "weights")}

    def _teach(self, start, block):
        rows = list(enumerate(zip(*(part.tolist() for part in block), strict=True), start))
        asked = [{"id": number, "features": features} for number, (features, _) in rows]
        self._send("POST", "/predict", asked, suffices=all_stored)
        labels = [{"id": number, "label": label} for number, (_, label) in rows]
        self._rng.shuffle(labels)
        for half in range(min(2, len(labels))):
            self._send("POST", "/labels", labels[half::2], f"from-{start}-{half}")
        self._history.append(block)


def all_stored(predictions):
    return all(prediction["stored"] for prediction in predictions)
