"""Both local scorers read every string as the server does, near misses included."""

import json
import random
import subprocess

import numpy as np
import pytest

from dogvane.samples import spellings, times
from dogvane.samples.clocks import clocks_of
from dogvane_client.scoring import spellings as client
from tests.samples.test_times import NO_TIMES, SPELLINGS
from tests.support.checkout import ROOT, program

SCRIPT = """
import { readFileSync } from "node:fs";
import { hasFraction, meansMissing, numberIn, textClock } from "./spellings.js";
const pair = (clock) => (clock ? [clock.weekday, clock.hour ?? -1] : [-1, -1]);
const read = (t) =>
  [pair(textClock(t)), !!textClock(t, true), numberIn(t), meansMissing(t), hasFraction(t)];
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(read)));
"""


def mangled(count):
    rng = random.Random(0)
    known = [*SPELLINGS, *NO_TIMES, "-1 days +23:59:00.5", "P1DT2H3M4S", "-1.5e3", "10.50", "N/A"]
    for text in rng.choices(known, k=count):
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at] + rng.choice([*"001239-/.:, TZP\n٣", ""]) + text[at + rng.randrange(2) :]
            )
        yield text


def as_a_number(reader, text):
    return reader.number_in(text), reader.means_missing(text), reader.has_fraction(text)


def by_the_server(text):
    clock = clocks_of([text], np.arange(1), times.as_iso)[0].tolist()
    return [clock, times.is_time(text), *as_a_number(spellings, text)]


def by_the_client(text):
    hour, weekday = client.text_clock(text) or (None, -1)
    clock, plain = [weekday, -1 if hour is None else hour], client.text_clock(text, plainly=True)
    return [clock, bool(plain), *as_a_number(client, text)]


@pytest.mark.slow
def test_the_server_and_both_clients_agree():
    texts = list(mangled(10_000))
    command, folder = (
        [program("node"), "--input-type=module", "-e", SCRIPT],
        ROOT / "clients/js/lib",
    )
    printed = subprocess.check_output(command, cwd=folder, input=json.dumps(texts).encode())
    in_javascript = json.loads(printed, parse_int=float)
    differing = [
        (text, by_the_server(text), by_the_client(text), theirs)
        for text, theirs in zip(texts, in_javascript, strict=True)
        if not by_the_server(text) == by_the_client(text) == theirs
    ]
    assert not differing, differing[:20]
