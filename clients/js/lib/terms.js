// The 64-bit keys of a string's terms: a value, words, or an hour and a day.

import { wrapped, xxh3 } from "./xxh3.js";

const [LETTER, DIGIT, SYMBOL, UNSPACED, UNASSIGNED] = [1, 2, 3, 4, 5];
const PRIME = 0x100000001b3n;
const [HOURS, WEEKDAYS] = [0x110000, 0x110000 + 24];
// The server's idea of white space, which is not that of \s.
const WORD = /[^\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+/g;
const UNSPACED_SCRIPT =
  /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\u{20000}-\u{3ffff}]/u;
const INVISIBLE = /[\u00ad\u034f\u200c\u200d\u2060\ufe00-\ufe0f\ufeff\u{e0100}-\u{e01ef}]/gu;

export const isAscii = (text) => /^[\0-\x7f]*$/.test(text);
const step = (key, point) => wrapped((key ^ BigInt(point)) * PRIME);

export const withoutOuterSpaces = (text) => text.replace(/^[\0- ]+|(?<![\0- ])[\0- ]+$/g, "");
export const seedOf = (name) => xxh3(name) >> 1n;

export function mixed(key) {
  key = wrapped((key ^ (key >> 32n)) * 0x2545f4914f6cdd1dn);
  return (key ^ (key >> 29n)) | 1n;
}

export function valueKey(seed, value) {
  let key = wrapped(~seed);
  for (const character of value) key = step(key, character.codePointAt(0));
  return mixed(key);
}

export function isText(value) {
  let words = value.match(WORD)?.length ?? 0;
  if (words < 4 && !isAscii(value)) {
    const unspaced = [...value].slice(0, 200).filter((one) => UNSPACED_SCRIPT.test(one));
    words += Math.floor(unspaced.length / 2) - 1;
  }
  return words >= 4;
}

export function timeKeys(seed, { hour, weekday }) {
  const points = [HOURS + hour, WEEKDAYS + weekday].filter(Number.isInteger);
  return points.map((point) => mixed(step(~seed, point)));
}

// Splits text by the server's Unicode tables, which may differ from this engine's.
export class Words {
  #characters;

  constructor(characters) {
    this.#characters = characters;
  }

  *keys(seed, text) {
    const points = Array.from(this.#folded(text), (character) => character.codePointAt(0));
    const kinds = points.map((point) => this.#kindOf(point));
    const inWord = (at) => kinds[at] === LETTER || kinds[at] === DIGIT;
    for (let at = 0; at < points.length; at++) {
      if (inWord(at)) {
        const start = at;
        while (inWord(at + 1)) at++;
        yield mixed(points.slice(start, at + 1).reduce(step, seed));
        const digits = kinds.slice(start, at + 1).every((kind) => kind === DIGIT);
        if (digits && at - start >= 2) yield mixed(step(seed, start - at - 1));
      } else if (kinds[at] === SYMBOL || kinds[at] === UNSPACED) {
        const key = step(seed, points[at]);
        yield mixed(key);
        if (kinds[at] === UNSPACED && kinds[at + 1] === UNSPACED)
          yield mixed(step(key, points[at + 1]));
      }
    }
  }

  // A category's value without its letter case and outer spaces.
  foldedValue(value) {
    return withoutOuterSpaces(this.#caseless(value));
  }

  #kindOf(point) {
    const { starts, kinds } = this.#characters;
    return kinds[countUpTo(starts, point) - 1];
  }

  #folded(text) {
    if (isAscii(text)) return text.toLowerCase();
    const known = (one) => (this.#kindOf(one.codePointAt(0)) === UNASSIGNED ? " " : one);
    const visible = Array.from(text, known).join("").replace(INVISIBLE, "").replaceAll("™", " ™ ");
    return this.#caseless(visible);
  }

  #caseless(text) {
    const { folding } = this.#characters;
    return Array.from(text.normalize("NFKC"), (one) => folding[one] ?? one).join("");
  }
}

// How many of the ascending `edges` are at or below a value.
export function countUpTo(edges, value) {
  let [low, high] = [0, edges.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (edges[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}
