// A model's input features: their types from its schema, and their sizes from its weights.

import { isIgnored } from "./lib/flattening.js";
import { client } from "./server.js";

const KINDS = { "=": ["category", "time"], ":": ["text", "time"] };
const HASH_BUCKET = /^#\d+$/;

// The server makes these features itself, from the history of entities and from times.
export function isDerived(name, { entities = [], time }) {
  const ofHistory = entities.some((entity) => name.startsWith(`${entity}:`));
  return ofHistory || (time !== undefined && name.endsWith(":days_from_event"));
}

export class Features {
  #types = null;

  constructor(model) {
    this.model = model;
  }

  // Each feature's {name, type, size, values}, in the model's order.
  async of(state) {
    const weights = [state, ...Object.values(state.classes ?? {})].flatMap((head) =>
      head.feature_names.map((name, index) => [name, Math.abs(head.weights[index])]),
    );
    // A schema can be long, so it is read again only for a weight that it does not explain.
    const explained = ([weight]) => HASH_BUCKET.test(weight) || this.#readingOf(weight);
    if (!this.#types || !weights.every(explained)) {
      const { features } = await client.schema(this.model);
      this.#types = new Map(features.map(({ name, type }) => [name, type]));
    }

    const [features, ignored] = [new Map(), new Set(state.settings.ignore)];
    for (const [name, known] of [...this.#types, ...Object.entries(state.settings.types ?? {})]) {
      const type = known ?? (state.samples ? null : "number");
      if (!type || isDerived(name, state.settings) || isIgnored(name, ignored)) continue;
      features.set(name, { name, type, size: 0, values: new Set() });
    }
    for (const [weight, size] of weights) {
      const { name, value } = this.#readingOf(weight) ?? {};
      const feature = features.get(name);
      if (feature) feature.size = Math.max(feature.size, size);
      if (feature?.type === "category") feature.values.add(value);
    }
    return [...features.values()];
  }

  // A weight is named `number`, `category=value`, `text:word` or `time:hour=22`. Any name may hold
  // those signs.
  #readingOf(weight) {
    if (this.#types.get(weight) === "number") return { name: weight };
    for (const { 0: sign, index } of weight.matchAll(/[=:]/g)) {
      const name = weight.slice(0, index);
      const value = weight.slice(index + 1);
      if (KINDS[sign].includes(this.#types.get(name))) return { name, value };
    }
    return null;
  }
}
