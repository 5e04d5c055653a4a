// One version of a model: from an event to its heads' scores, and from those to a prediction.

import { DogvaneError } from "./errors.js";
import { Reader, unknownOf } from "./reading.js";
import { countUpTo } from "./terms.js";

const FORMATS = [1, 2];
const LARGEST_LOGIT = 16;

const within = (value, bound) => Math.max(-bound, Math.min(value, bound));
const logistic = (odds) => 1 / (1 + Math.exp(-odds));
const sum = (items, of = (item) => item) =>
  items.reduce((total, item, at) => total + of(item, at), 0);

export class Formula {
  #document;
  #reader;
  #heads;

  constructor(document) {
    if (!FORMATS.includes(document?.format)) {
      const message = `this client reads scorers of format 1 or 2, not ${document?.format}; upgrade it`;
      throw new DogvaneError("unreadable_model", message);
    }
    this.generation = document.generation;
    this.version = document.version;
    this.#document = document;
    try {
      this.#reader = new Reader(document);
      this.#heads = document.heads.map(({ slots, weights, ...rest }) => {
        return { ...rest, weights: new Map(slots.map((slot, at) => [slot, weights[at]])) };
      });
    } catch (cause) {
      throw new DogvaneError("unreadable_model", "this is not a scorer document", { cause });
    }
  }

  predict(features, number) {
    const row = this.#reader.read(features, number);
    const scores = this.#scores(row);
    const made = this.#document.many ? this.#ofMany(scores) : this.#ofTwo(scores[0]);
    const unknown = unknownOf(row);
    return { ...made, version: this.version, ...(unknown.length ? { unknown } : {}) };
  }

  #scores(row) {
    const {
      inputs,
      bends = [],
      factor = 1,
    } = this.#document.scaling
      ? this.#scaled(row)
      : { inputs: [...row.numbers.map(([{ slot }, x]) => [slot, x]), ...row.slots] };
    return this.#heads.map(({ bias, weights, curves, ...extras }) => {
      const line = sum(inputs, ([slot, z]) => (weights.get(slot) ?? 0) * z);
      const bend = sum(bends, ([slot, bucket]) => curves[slot]?.[bucket] ?? 0);
      return factor * (line + bend + bias) + extrasOf(extras, row, factor);
    });
  }

  // The inputs by slot, the numbers' buckets on their curves, and the row's factor.
  #scaled(row) {
    const { novel, clip, bias_squared, own, usual_size, curve_edges } = this.#document.scaling;
    const [inputs, bends] = [[], []];
    for (const [{ slot, scale }, x] of row.numbers) {
      if (!scale) {
        inputs.push([slot, novel * Math.sign(x)]);
        continue;
      }
      const raw = (x - scale.centre) * scale.gain + scale.shift;
      const passed = countUpTo(curve_edges, Math.abs(raw));
      inputs.push([slot, within(raw, clip)]);
      bends.push([slot, curve_edges.length + (raw < 0 ? -passed : 1 + passed)]);
    }
    for (const [slot, x] of row.slots) inputs.push([slot, within(x, clip)]);
    for (const x of row.unseen.values()) inputs.push([undefined, within(x, clip)]);
    const size = sum(inputs, ([, z]) => z * z) + bias_squared;
    const factor = size > 1e-20 ? 1 / Math.sqrt(own * size + (1 - own) * usual_size) : 0;
    return { inputs, bends, factor };
  }

  #ofTwo(score) {
    const { classes, cut, calibrated } = this.#document;
    const odds = within(score, LARGEST_LOGIT);
    const [code, p] = [Number(odds >= cut), calibrated ? logistic(odds) : null];
    if (!classes) return { label: code, score, probability: p };
    const probabilities = calibrated ? { [classes[0]]: 1 - p, [classes[1]]: p } : null;
    return { label: classes[code], score, probability: p, probabilities };
  }

  #ofMany(scores) {
    const { classes, positive, calibrated } = this.#document;
    const chosen = this.#chosen(scores);
    const subject = positive === null ? chosen : classes.indexOf(positive);
    const label = classes[chosen] ?? null;
    if (!calibrated) {
      return { label, score: scores[subject] ?? 0, probability: null, probabilities: null };
    }
    const chances = scores.map((_, head) => logistic(oddsAmong(scores, head)));
    const [mass, common] = [sum(chances), scores.length > 1 ? sum(scores) / scores.length : 0];
    return {
      label,
      score: (scores[subject] ?? common) - common,
      probability: scores.length ? (chances[subject] ?? 0) / mass : null,
      probabilities: Object.fromEntries(chances.map((p, head) => [classes[head], p / mass])),
    };
  }

  #chosen(scores) {
    const { classes, positive, cut } = this.#document;
    let refused = cut === 0 ? -1 : classes.indexOf(positive);
    if (refused >= scores.length) refused = -1;
    if (refused >= 0 && (scores.length === 1 || oddsAmong(scores, refused) >= cut)) return refused;
    const better = (best, score, head) =>
      head !== refused && (best < 0 || score > scores[best]) ? head : best;
    return scores.reduce(better, -1);
  }
}

// What a head's score gains from missing features, unseen terms and codes.
function extrasOf({ missing = {}, unseen = {}, codes = {} }, { present, numbers }, factor) {
  const worth = ([scaled, plain] = [0, 0]) => scaled * factor + plain;
  return (
    sum(Object.entries(missing), ([slot, pair]) => (present.has(Number(slot)) ? 0 : worth(pair))) +
    sum([...present], ([slot, count]) => count * worth(unseen[slot])) +
    sum(numbers, ([{ slot }, x]) => codes[slot]?.[x] ?? 0)
  );
}

// The log-odds of one class under the softmax of the scores.
function oddsAmong(scores, chosen) {
  const share = (score, head) =>
    head === chosen ? 0 : Math.exp(Math.min(score - scores[chosen], 100));
  return within(-Math.log(sum(scores, share)), LARGEST_LOGIT);
}
