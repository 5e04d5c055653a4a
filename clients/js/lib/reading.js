// Reads one event as a model does: checks it against the schema, and finds each term's slot.

import { invalidSample } from "./errors.js";
import { flattened, isIgnored } from "./flattening.js";
import { isText, mixed, seedOf, timeKeys, timeOf, valueKey, Words } from "./terms.js";
import { isObject } from "./values.js";

const LARGEST_VALUE = 1e30;
const LARGEST_EXACT = 2 ** 53;
const MOST_UNKNOWN = 20;
const LONGEST_SHOWN = 100;
const LONE_SURROGATE = /\p{Cs}/u;

export class Reader {
  #document;
  #declared;
  #ignored;
  #slots;
  #words;
  #fields;

  constructor(document) {
    this.#document = document;
    this.#declared = new Map(Object.entries(document.declared));
    this.#ignored = new Set(document.ignore);
    const terms = Object.entries(document.terms);
    this.#slots = new Map(terms.map(([key, slot]) => [BigInt(`0x${key}`), slot]));
    this.#words = new Words(document.characters);
    this.#fields = new Map(document.features.map((one, order) => [one.name, { ...one, order }]));
  }

  // `number` is the row's place in the caller's input. Each slot or never-seen key counts once, by
  // the first value that falls in it.
  read(features, number) {
    if (!isObject(features)) throw invalidSample("features are an object or an array", number);
    const values = Array.isArray(features)
      ? this.#named(features, number)
      : flattened(features, number);
    const unknown = new Map([...values.keys()].map((name) => [name, []]));
    const row = { numbers: [], slots: new Map(), unseen: new Map(), unknown };
    for (const field of [...this.#fieldsOf(values)].sort((a, b) => a.order - b.order)) {
      const { name, hashed } = field;
      const given = values.get(name);
      if (given === null) continue;
      if (field.isNew) row.unknown.get(name).push(name);
      const type = field.type ?? typeOf(given, !hashed);
      for (const value of [given].flat()) {
        const fault = this.#add(row, field, type, value);
        if (fault) throw invalidSample(fault, number, name);
      }
    }
    return row;
  }

  #named(values, number) {
    const { width, features } = this.#document;
    if (!values.length || values.length !== (width ?? values.length)) {
      const reason = `it has ${values.length} features, but this model's lists have ${width ?? "some"}`;
      throw invalidSample(reason, number);
    }
    return new Map(
      values.map((value, position) => {
        let name = features[position]?.name ?? `x${position}`;
        while (position >= features.length && this.#fields.has(name)) name += "_";
        if (isObject(value))
          throw invalidSample("a list of features cannot be nested", number, name);
        return [name, value];
      }),
    );
  }

  // New features come after the known ones; past the schema's room they are hashed.
  *#fieldsOf(values) {
    const { starting_slots, room } = this.#document;
    let fresh = 0;
    for (const name of values.keys()) {
      if (isIgnored(name, this.#ignored)) continue;
      if (this.#fields.has(name)) yield this.#fields.get(name);
      else {
        const [type, slot] = [this.#declared.get(name), starting_slots[fresh]];
        const [order, hashed] = [this.#fields.size + fresh, fresh++ >= room];
        // A model with starting weights for features that it has yet to meet expects any name.
        yield { name, type, slot, order, hashed, isNew: !hashed && !starting_slots.length };
      }
    }
  }

  // Gives the reason, if the value is refused.
  #add(row, field, type, given) {
    let value = typeof given === "boolean" ? Number(given) : given;
    const isString = () => typeof value === "string";
    if (LONE_SURROGATE.test(field.name + (isString() ? ` ${value}` : ""))) {
      return "the text is not valid Unicode";
    }
    if (!isString() && Math.abs(value) > LARGEST_VALUE) {
      return "a number must be finite and at most 1e30 in size";
    }
    if (type === "number" && !isString()) {
      if (field.hashed) this.#put(row, mixed(seedOf(field.name)), value, true);
      else row.numbers.push([field, value]);
      return null;
    }
    const [seed, declared] = [(field.seed ??= seedOf(field.name)), this.#declared.has(field.name)];
    // JSON writes such a number as an integer, which the server also takes for a string.
    if (!isString() && Math.abs(value) > LARGEST_EXACT && Math.abs(value) < 1e21)
      value = `${value}`;
    if (type === "category" && declared && Number.isInteger(value)) value = `${BigInt(value)}`;
    const time = type === "time" && (declared || isString()) && timeOf(value);
    if (time) {
      for (const key of timeKeys(seed, time)) this.#put(row, key);
    } else if (type === "number" || !isString() || (type === "time" && declared)) {
      return `${JSON.stringify(value).slice(0, 60)} does not suit a feature of type '${type}'`;
    } else if (type === "text") {
      for (const key of this.#words.keys(seed, value)) this.#put(row, key);
    } else {
      this.#addValue(row, field, value);
    }
    return null;
  }

  #addValue(row, { name, seed, isNew }, value) {
    let key = valueKey(seed, value);
    const whole = this.#slots.has(key) ? null : /^(-?[0-9]+)\.0+$/.exec(value);
    if (whole) [value, key] = [whole[1], valueKey(seed, whole[1])];
    // Once no name is left to give, the server cannot tell what it has seen.
    if (this.#put(row, key) || isNew || this.#slots.size >= this.#document.room) return;
    const points = [...value];
    const shown =
      points.slice(0, LONGEST_SHOWN).join("") + (points.length > LONGEST_SHOWN ? "…" : "");
    row.unknown.get(name).push(`${name}=${shown}`);
  }

  // Whether the key has a slot.
  #put(row, key, value = 1, alwaysHashed = false) {
    const { buckets } = this.#document;
    let slot = this.#slots.get(key);
    if (slot === undefined && buckets && (alwaysHashed || buckets.take_terms)) {
      const share = ((key >> 1n) & 0xffffffffn) * BigInt(buckets.count);
      slot = buckets.first_slot + Number(share >> 32n);
    }
    const [into, at] = slot === undefined ? [row.unseen, key] : [row.slots, slot];
    if (!into.has(at)) into.set(at, value);
    return slot !== undefined;
  }
}

export const unknownOf = ({ unknown }) =>
  [...new Set([...unknown.values()].flat())].slice(0, MOST_UNKNOWN);

function typeOf(value, times) {
  if (Array.isArray(value)) return "category";
  if (typeof value !== "string") return "number";
  if (times && timeOf(value)) return "time";
  return isText(value) ? "text" : "category";
}
