"""Test vectors for the local scorers: small models, odd events, and the engine's own answers.

`python -m tests.clients.vectors FILE` writes them, as for a new format's golden file.
"""

import json
import random
import sys
from pathlib import Path

import msgspec

from dogvane.errors import DogvaneError
from dogvane.model.scorer import scorer_of
from tests.support.models import ask, batch, make, patch, query

WORDS = [
    *("Free", "PRIZE", "meeting", "x9", "2024", "42", "€20", "a_b", "it's", "!?", "100%"),
    *("Straße", "STRASSE", "İstanbul", "ΟΔΟΣ", "ǅ", "ﬁn", "ＦＵＬＬ", "²³⁴", "Brand™", "ꭰᎠ", "ẞ"),
    *("co\u00adop", "e\u0301", "é", "١٢٣٤", "नमस्ते", "한국어", "东京都", "ｶﾀｶﾅ", "สวัสดี", "𠀀𠀁"),
    *("👍🏽", "👨\u200d👩", "❤\ufe0f", "a\u00a0b", "a\x1cb", "a\ufeffb", "\x00", "constructor"),
    # Of Unicode 15 and 16, which the server and a client need not both know.
    *("🩷", "a\U0001e030b", "\U0001ccf1", "\U0002ebf0"),
]
TIMES = [
    *("2024-03-01T22:15:00+13:00", "2024-03-02 07:00", "2024-02-29", "0099-12-31t23:59:60,5z"),
    *("2024-03-03T09:30:00.5 UTC", "2024-03-04T10:00+01[Europe/Oslo]", "never", "2023-02-29"),
    *("2024-03-01T24:00", "0000-01-01", "2024-03-01\n", "٢٠٢٤-03-01"),
    *("1 Mar 2026", " Sun, 01 MARCH 2026 10:15 pm GMT", "01.03.2026 7:10", "3/25/26", "3/2/2026"),
    *("20260302", "20260302T2215Z", "1772403300000", "Sept 3, 69 12:00 AM", "1.10.12", "NaT", ""),
]
NUMBERS = [
    "12.5",
    " -3e2 ",
    "N/A",
    "",
    "73 days 06:28:00",
    "00:15:15",
    "PT15M",
    ["7", "8"],
    420,
    10**18,
]
SHOPS = [
    " Nz\u00a0",
    "ÉTÉ",
    "été ",
    "NZ",
    "nz",
    "420",
    "420.0",
    "-7.00",
    "1.5",
    "",
    "ü" * 120,
    "😀",
    "\ufffd",
    "__proto__",
]
# One for each size at which the hash of a name is computed in another way.
NAMES = ["", "a", "basket", "shipping_fee", "n" * 40, "ü" * 100, "é" * 200, "😀" * 256]
SPELLED = [
    {"created": text, "first met": text}
    for text in ("3/2/2026 7:10", "3-2-26 7:10", "Sun Mar  1 22:15:00 2026", "PT15M", "P30D")
]
BAD = [
    {"amount": "twelve"},
    {"amount": 1e31},
    {"amount": ["a"]},
    {"shop": 3.5},
    {"note": 1.5},
    {"zip": 1.5},
    {"seen": "soon"},
    {"seen": 1e22},
    {"a.b": 1, "a": {"b": 2}},
    {"long": [0] * 4097},
    {"n" * 257: 1},
    json.loads('{"a":' * 33 + "1" + "}" * 33),
    [],
]
TYPES = {"zip": "category", "seen": "time", "later": "text", "note": "text"}
MODELS = {
    "two labels": {},
    "a threshold and no bias": {"classes": ["a", "b"], "threshold": 0.2, "bias": False},
    "the first class positive": {"classes": ["a", "b"], "positive": "a"},
    "many classes": {"classes": "open"},
    "many with a threshold": {"classes": list("abcd"), "positive": "c", "threshold": 0.15},
    "a positive class to come": {"classes": "open", "positive": "z"},
    "hashed words": {"max_features": 55, "classes": "open"},
    "hashed features": {"max_features": 20},
    "no room, and no buckets yet": {"max_features": 20},
    "edition 2": {"edition": 2},
    "edition 2, hashed": {"edition": 2, "max_features": 20},
    "keys that are ids": {"max_features": 400},
    "normalized": {"rule": "normalized"},
    # At this rate sums are exact, so that two classes that tie do so in any order of adding.
    "standard, hashed": {"rule": "standard", "eta": 0.25, "classes": "open", "max_features": 20},
}


def event(luck, label, novel):
    """Its values lean to its label. A `novel` one may have names that none before it had."""

    def lean(choices):
        return choices[(label + int(luck.expovariate(0.15))) % len(choices)]

    text = luck.choice([" ", " ", ", ", ""]).join(lean(WORDS) for _ in range(luck.randrange(7)))
    features = {
        "amount": round(luck.lognormvariate(label, 1 + 2 * novel), 2),
        "shop": lean(SHOPS),
        "note": text,
        "created": lean(TIMES) if novel else lean(TIMES[:5]),
        "zip": lean([1010, "1010", 8001.0, True, 10**20]),
        "seen": lean([0, -1.5, 1709331300, 1709331300123, 20260302, TIMES[0]]),
        "card": {"new": luck.random() < 0.3, "leak": label, "checks": {"cvc": lean(SHOPS)}},
        "tags": [lean(SHOPS) for _ in range(luck.randrange(4))],
        "items": [{"price": luck.gauss(-label, 1)}, None, 3, "gift"][: luck.randrange(5)],
        "app": [7, -3, 2**40, 12, 0, 8, 9, 10][2 * label + luck.randrange(2)]
        + novel * luck.choice([0, 0, 0.5, 99]),
        f"rare{luck.randrange(10)}": luck.choice([-2.5, 0, 9]),
    }
    if novel:
        features[luck.choice(["amount", "once", "new", "shop", "store"])] = luck.choice(NUMBERS)
        features[luck.choice(["seen", "created", "when"])] = luck.choice([*TIMES, 1709331300])
        features["by"] = {f"u{luck.randrange(400)}": luck.choice([1, "x"]), "real": 2}
        features[luck.choice(NAMES)] = luck.choice([-7.5, 0.25, "NZ", text, TIMES[0], ["a", text]])
        features["later"] = " ".join(luck.sample(WORDS, 6))
    kept = luck.sample(sorted(features), luck.randint(len(features) - 4, len(features)))
    return {name: None if luck.random() < 0.05 else features[name] for name in kept}


def taught(luck, settings, more):
    model = make(**settings, types=TYPES)
    names = "abcd" if model.settings.many else "ab" if model.settings.classes else (0, 1)
    labels = [luck.randrange(len(names)) for _ in range(300)]
    samples = [(event(luck, label, False), names[label]) for label in labels]
    if settings.get("max_features") == 400:
        for row, (features, _) in enumerate(samples):
            features["store"] = str(row % 7)
            features["by"] = {f"u{row}": 1 if row % 9 == 0 else f"v{row}", f"w{row}": "x"}
    model.learn(batch(*samples, ({"once": 1}, names[0])), lenient=True)
    # This drops the buckets too, until more samples come.
    patch(model, ignore=["card.leak", "items.0"] if model.settings.many else ["card"])
    if more:
        model.learn(batch(*samples[-60:]), lenient=True)
    return model


def vector(model, features):
    try:
        return {"features": features, "prediction": msgspec.to_builtins(ask(model, features))}
    except DogvaneError:
        return {"features": features, "refused": True}


def cases(seed, size):
    luck, found = random.Random(seed), []
    for name, settings in MODELS.items():
        model = taught(luck, settings, more=not name.endswith("yet"))
        events = [event(luck, luck.randrange(4), row % 3 > 0) for row in range(size)]
        # A scorer does not know the limit on the size of one row.
        events = [
            one for one in events if len(query(one).features.field) <= model.limits.max_features
        ]
        found.append((name, model, [{}, *events, *SPELLED, *(BAD if not found else ())]))
    rows = [{"x0": 1, "shop": "NZ"}, [1, 2], [0.5, None], [-3, 1e30], [1], [1, [2]]]
    rows += [{"x1": 2}, {"y": -1, "z": 2}]
    lists = make()
    lists.learn(batch(*(([luck.gauss(n % 2, 1), luck.random()], n % 2) for n in range(100))))
    young, alone = make(classes="open"), make(classes="open")
    alone.learn(batch(({"x1": 1}, "only")))
    started = make(rule="standard", initial_weights=[0.5, -2])
    others = {"lists": lists, "no class": young, "one class": alone, "starting weights": started}
    found += [(name, model, rows) for name, model in others.items()]
    documents = [json.loads(msgspec.json.encode(scorer_of(model, "g"))) for _, model, _ in found]
    for document in documents:
        text = json.dumps(document["heads"])
        document["heads"] = json.loads(text, parse_float=lambda one: float(f"{float(one):.9g}"))
    # The tables are the same in every document, so they stand once.
    tables = [document.pop("characters") for document in documents]
    return {
        "characters": tables[0],
        "cases": [
            {"name": name, "scorer": document, "vectors": [vector(model, one) for one in events]}
            for (name, model, events), document in zip(found, documents, strict=True)
        ],
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(cases(seed=1, size=12)) + b"\n")
