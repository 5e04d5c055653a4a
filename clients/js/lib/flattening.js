// A nested event as the flat names that a model knows. It follows the server's rule exactly.

import { invalidSample } from "./errors.js";
import { isObject } from "./values.js";

const LONGEST_LIST = 4096;
const LONGEST_NAME = 256;

// A Map of each dotted name to its value, or to the strings of its set. Both are sorted.
export function flattened(features, row = 0) {
  const flat = new Map();
  const put = (name, value) => {
    if (flat.has(name)) throw invalidSample("two values have this name", row, name);
    if (name.length > LONGEST_NAME && [...name].length > LONGEST_NAME) {
      throw invalidSample(`a feature's name is longer than ${LONGEST_NAME} characters`, row, name);
    }
    flat.set(name, value);
  };
  function walk(name, value) {
    if (!isObject(value)) return put(name, value);
    if (!Array.isArray(value)) {
      return Object.entries(value).forEach(([key, item]) => walk(`${name}.${key}`, item));
    }
    if (value.length > LONGEST_LIST) {
      throw invalidSample(`a list may have at most ${LONGEST_LIST} items`, row, name);
    }
    const members = new Set(value.filter((item) => typeof item === "string"));
    value.forEach((item, at) => item === null || members.has(item) || walk(`${name}.${at}`, item));
    if (members.size) put(name, [...members].sort(byCodePoints));
  }
  for (const [name, value] of Object.entries(features)) walk(name, value);
  return new Map([...flat].sort(([a], [b]) => byCodePoints(a, b)));
}

// To ignore a name is to ignore all that is nested under it.
export function isIgnored(name, ignored) {
  if (!ignored.size) return false;
  const dots = [...name.matchAll(/\./g)];
  return ignored.has(name) || dots.some(({ index }) => ignored.has(name.slice(0, index)));
}

// JavaScript's own order is by UTF-16 units, which puts an emoji before U+FFFD.
function byCodePoints(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}
