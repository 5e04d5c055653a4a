// A caller's features as JSON's own values.

import { invalid, invalidSample } from "./errors.js";

const DEEPEST = 32;

const SAMPLE_KEYS = new Set(["features", "label", "weight", "id"]);

export const isObject = (value) => typeof value === "object" && value !== null;

export function attempted(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

// Whether this is many rows, and not the values of one by position.
export const isMany = (given) =>
  Array.isArray(given) && (!given.length || (isObject(given[0]) && !(given[0] instanceof Date)));

// An event may have a key `features` of its own, beside others that no query has.
export function queryOf(row) {
  const whole = isObject(row?.features) && Object.keys(row).every((key) => SAMPLE_KEYS.has(key));
  return whole ? row : { features: row };
}

// JSON.stringify would quietly make NaN a missing value, and a Map or a Set nothing.
export function plainFeatures(features, row) {
  function plain(value, name, depth) {
    const refuse = (reason) => {
      throw invalidSample(reason, row, name);
    };
    if (value == null) return null;
    if (Number.isFinite(value) || ["string", "boolean"].includes(typeof value)) return value;
    if (value instanceof Date) return value.toJSON() ?? refuse("the date is not valid");
    if (!isObject(value)) refuse("a value must be a finite number, a string, a boolean or null");
    if (depth > DEEPEST) refuse(`the event is nested more than ${DEEPEST} deep`);
    const inner = (item, key) => plain(item, depth > 1 ? `${name}.${key}` : `${key}`, depth + 1);
    if (!(value instanceof Map) && Symbol.iterator in value) {
      return Array.from(value, (item, index) => inner(item, depth > 1 ? index : `x${index}`));
    }
    if (typeof value.toJSON === "function") return plain(value.toJSON(), name, depth + 1);
    const entries = value instanceof Map ? [...value] : Object.entries(value);
    return Object.fromEntries(entries.map(([key, item]) => [key, inner(item, key)]));
  }
  return isObject(features) ? plain(features, undefined, 1) : features;
}

// JSON.stringify would make NaN null, which clears a setting.
export function settingsText(settings) {
  return JSON.stringify(settings, (key, value) => {
    if (typeof value !== "number" || Number.isFinite(value)) return value;
    throw invalid(`'${key}' is ${value}, but must be a finite number`);
  });
}
