// Reads one event as a model does: checks it against the schema, and finds each term's slot.

import { invalidSample } from "./errors.js";
import { flattened, isIgnored } from "./flattening.js";
import * as spellings from "./spellings.js";
import * as terms from "./terms.js";
import { isObject } from "./values.js";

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
  #newer;
  #forgiving;
  #fullGroups;

  constructor(document) {
    this.#document = document;
    this.#declared = new Map(Object.entries(document.declared));
    this.#ignored = new Set(document.ignore);
    this.#newer = document.format > 1;
    this.#forgiving = document.forgiving ?? false;
    this.#fullGroups = new Set(document.full_groups);
    const keys = Object.entries(document.terms);
    this.#slots = new Map(keys.map(([key, slot]) => [BigInt(`0x${key}`), slot]));
    this.#words = new terms.Words(document.characters);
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
    // For the slot of each feature that gave an input, `present` counts its unseen terms.
    const row = { numbers: [], slots: new Map(), unseen: new Map(), present: new Map(), unknown };
    for (const field of [...this.#fieldsOf(values)].sort((a, b) => a.order - b.order)) {
      const { name } = field;
      const given = values.get(name);
      if (given === null) continue;
      const type = field.type ?? this.#typeOf(given, field);
      if (!type) continue;
      if (field.isNew) row.unknown.get(name).push(name);
      for (const one of [given].flat()) {
        const value = typeof one === "boolean" ? Number(one) : one;
        let fault = faultOf(name, value);
        if (!fault && !this.#add(row, field, type, value) && !field.tentative) {
          fault = `${JSON.stringify(value).slice(0, 60)} does not suit a feature of type '${type}'`;
        }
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
    const { starting_slots, room, crowd_hashes } = this.#document;
    let fresh = 0;
    for (const name of values.keys()) {
      if (isIgnored(name, this.#ignored)) continue;
      if (this.#fields.has(name)) yield this.#fields.get(name);
      else {
        const [type, slot] = [this.#declared.get(name), starting_slots[fresh]];
        const hashed = this.#newer ? !this.#hasRoomFor(name) : fresh >= room;
        const [order, hashes] = [this.#fields.size + fresh++, hashed && crowd_hashes];
        // A model with starting weights for features that it has yet to meet expects any name.
        yield { name, type, slot, order, hashed, hashes, isNew: !hashed && !starting_slots.length };
      }
    }
  }

  #hasRoomFor(name) {
    let parent = "";
    for (const part of this.#declared.has(name) ? [] : name.split(".")) {
      const group = `${parent || [...part].length}${/[0-9]/.test(part) ? "#" : "a"}`;
      if (this.#fullGroups.has(group)) return false;
      parent += `${part}.`;
    }
    return this.#document.room > 0;
  }

  // The type of a value whose feature has none, or null if it is missing.
  #typeOf(value, { hashed }) {
    if (Array.isArray(value) || (isLongInteger(value) && this.#newer && !hashed)) return "category";
    if (!isString(value)) return "number";
    if (this.#newer && spellings.meansMissing(value)) return null;
    if (this.#newer && !hashed) {
      if (spellings.hasFraction(value)) return "number";
      if (/[:T]/.test(value) && spellings.durationSeconds(value) !== null) return "number";
      if (spellings.textClock(value, true)) return "time";
    } else if (!hashed && spellings.isoClock(value)) return "time";
    return terms.isText(value) ? "text" : "category";
  }

  // Adds one value's inputs to the row. Gives false if it does not suit the type.
  #add(row, field, type, given) {
    field.seed ??= terms.seedOf(field.name);
    if (type === "number") return this.#addNumber(row, field, given);
    const declared = this.#declared.has(field.name);
    let value = isLongInteger(given) && !(type === "time" && declared) ? `${given}` : given;
    const lax = field.numbered || field.tentative || (type === "time" && this.#forgiving);
    if (!isString(value) && !declared && !lax) return false;
    if (type === "time") return this.#addTime(row, field, value, declared);
    if (!isString(value)) {
      if (type === "text" || !Number.isInteger(value)) return false;
      value = `${BigInt(value)}`;
    }
    if (type === "category") this.#addValue(row, field, value);
    else for (const key of this.#words.keys(field.seed, value)) this.#put(row, field, key);
    return true;
  }

  #addNumber(row, field, given) {
    if (isString(given) && !this.#forgiving) return false;
    const value = isString(given) ? spellings.numberIn(given) : given;
    if (value === null) return spellings.meansMissing(given);
    if (field.hashed) this.#put(row, { hashes: true }, terms.mixed(field.seed), value);
    else if (row.numbers.at(-1)?.[0] !== field) {
      row.numbers.push([field, value]);
      row.present.set(field.slot, 0);
    }
    return true;
  }

  #addTime(row, field, value, declared) {
    const anySpelling = this.#newer || (declared && this.#forgiving);
    const read = anySpelling ? spellings.textClock : spellings.isoClock;
    let clock = isString(value) ? read(value) : spellings.numberClock(value, this.#newer);
    if (this.#newer && !declared && isString(value)) clock ??= read(value, true);
    if ((clock?.hour ?? clock?.weekday) !== undefined) {
      for (const key of terms.timeKeys(field.seed, clock)) this.#put(row, field, key);
    } else if (!isString(value)) {
      return false;
    } else if (!(anySpelling && spellings.meansMissing(value))) {
      if (declared) return false;
      this.#addValue(row, field, value);
    }
    return true;
  }

  #addValue(row, field, written) {
    const { name, seed, isNew, hashes } = field;
    const [folds, ascii] = [this.#newer, terms.isAscii(written)];
    const value = folds ? this.#words.foldedValue(written) : written;
    let shown = folds ? (ascii ? terms.withoutOuterSpaces : spellings.stripped)(written) : written;
    let key = terms.valueKey(seed, value);
    const whole = !folds && this.#slots.has(key) ? null : /^(-?[0-9]+)\.0+$/.exec(value);
    if (whole) [shown, key] = [ascii ? whole[1] : shown, terms.valueKey(seed, whole[1])];
    // Once no name is left to give, the server cannot tell what it has seen.
    const full = this.#newer ? hashes : this.#slots.size >= this.#document.room;
    if (this.#put(row, field, key) || isNew || full) return;
    const points = [...shown];
    shown = points.slice(0, LONGEST_SHOWN).join("") + (points.length > LONGEST_SHOWN ? "…" : "");
    row.unknown.get(name).push(`${name}=${shown}`);
  }

  // Adds a term, and gives whether it has a slot.
  #put(row, { hashes, slot: owner }, key, value = 1) {
    const { buckets } = this.#document;
    let slot = this.#slots.get(key);
    if (slot === undefined && buckets && (hashes || buckets.take_terms)) {
      const share = ((key >> 1n) & 0xffffffffn) * BigInt(buckets.count);
      slot = buckets.first_slot + Number(share >> 32n);
    }
    const [into, at] = slot === undefined ? [row.unseen, key] : [row.slots, slot];
    if (!into.has(at)) {
      into.set(at, value);
      row.present.set(owner, (row.present.get(owner) ?? 0) + Number(slot === undefined));
    }
    return slot !== undefined;
  }
}

export const unknownOf = ({ unknown }) =>
  [...new Set([...unknown.values()].flat())].slice(0, MOST_UNKNOWN);

const isString = (value) => typeof value === "string";

// JSON writes such a number as an integer, which the server also takes for a string.
const isLongInteger = (value) =>
  typeof value === "number" && Math.abs(value) > LARGEST_EXACT && Math.abs(value) < 1e21;

function faultOf(name, value) {
  if (LONE_SURROGATE.test(name + (isString(value) ? ` ${value}` : ""))) {
    return "the text is not valid Unicode";
  }
  const large = !isString(value) && Math.abs(value) > spellings.LARGEST_VALUE;
  return large ? "a number must be finite and at most 1e30 in size" : null;
}
