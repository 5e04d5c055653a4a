// Works out a model's input features from the names of its weights.
//
// A weight is named `feature`, `feature=value` or `feature:word`. A number's own name may hold
// those signs too, so where one appears the model is asked to explain a prediction for that value:
// only a real category or text gives the weight back.

import { client } from "./server.js";

const KINDS = { "=": "category", ":": "text" };
const HASH_BUCKET = /^#\d+$/;
const ABRIDGED = /^<\d+ digits>$|…$/;
const TRIALS = 3;
const MOST_GUESSES = 200;

export class Features {
  // For each `feature=` and `feature:` that has been asked about, whether it is real.
  #verdicts = new Map();

  constructor(model) {
    this.model = model;
  }

  // Each feature's {name, type, size, values}, in the model's order.
  async of(state) {
    const weights = new Map();
    for (const head of [state, ...Object.values(state.classes ?? {})]) {
      head.feature_names.forEach((name, index) => {
        weights.set(name, Math.max(weights.get(name) ?? 0, Math.abs(head.weights[index])));
      });
    }
    if (!state.problem) await this.#settle(weights);

    const { feature_names: order = [], types = {} } = state.settings;
    const declared = new Map(Object.entries(types));
    const features = new Map();
    const add = (name, type) => {
      if (!features.has(name)) features.set(name, { name, type, size: 0, values: [] });
      return features.get(name);
    };
    for (const [weight, size] of weights) {
      const readings = readingsOf(weight);
      const real = readings.find(({ stem }) => this.#verdicts.get(stem));
      const unsure = readings.some(({ stem }) => !this.#verdicts.has(stem));
      if ((unsure && !real) || HASH_BUCKET.test(weight)) continue;
      const feature = real ? add(real.name, real.type) : add(weight, "number");
      feature.size = Math.max(feature.size, size);
      if (real?.type === "category") feature.values.push(real.value);
    }
    for (const [name, type] of declared) add(name, type);
    if (!state.samples) for (const name of order) add(name, "number");
    return [...features.values()];
  }

  async #settle(weights) {
    const guesses = new Map();
    for (const [weight, size] of [...weights].sort((a, b) => b[1] - a[1])) {
      const readings = readingsOf(weight);
      if (!size || readings.some(({ stem }) => this.#verdicts.get(stem))) continue;
      for (const { stem, name, value } of readings) {
        // A name with a weight of its own is a number, which would refuse a string.
        if (weights.has(name)) this.#verdicts.set(stem, false);
        if (this.#verdicts.has(stem) || ABRIDGED.test(value)) continue;
        if (!guesses.has(stem) && guesses.size < MOST_GUESSES) guesses.set(stem, []);
        if (guesses.get(stem)?.length < TRIALS) guesses.get(stem).push({ stem, name, value });
      }
    }
    const trials = [...guesses.values()].flat();
    if (!trials.length) return;
    const rows = trials.map(({ name, value }) => ({ features: { [name]: value } }));
    const replies = await client.predict(this.model, rows, { explain: true }).catch((error) => {
      if (error.status === 400) return [];
      throw error;
    });
    for (const stem of guesses.keys()) this.#verdicts.set(stem, false);
    replies.forEach(({ contributions }, index) => {
      const { stem, value } = trials[index];
      const returned = ({ feature }) => feature === stem + value;
      if (contributions.some(returned)) this.#verdicts.set(stem, true);
    });
  }
}

function readingsOf(weight) {
  return [...weight.matchAll(/[=:]/g)].map(({ 0: sign, index }) => ({
    stem: weight.slice(0, index + 1),
    name: weight.slice(0, index),
    type: KINDS[sign],
    value: weight.slice(index + 1),
  }));
}
