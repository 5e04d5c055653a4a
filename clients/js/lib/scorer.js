// A model's predictions in this process, kept current by asking for what is newer.

import { invalid } from "./errors.js";
import { Formula } from "./formula.js";
import { isMany, plainFeatures, queryOf } from "./values.js";
import { now } from "./waiting.js";

// A scorer is stale once an answer is overdue by this much.
const SILENT_SECONDS = 10;
// After fetching a document, wait this many times as long as the fetch took.
const REST = 4;
// The longest such wait, so that one slow reply does not hold up later updates.
const LONGEST_REST_SECONDS = 5;

export class Scorer {
  following = false;
  error = null;
  #formula;
  #freshUntil = -Infinity;

  // `newer(tag)` gives a newer document than the one with this ETag, or null.
  constructor(document, { newer, everySeconds = 1, signal } = {}) {
    this.#formula = new Formula(document);
    if (!newer) return;
    if (!(everySeconds > 0)) throw invalid("everySeconds must be above 0");
    this.following = true;
    this.#confirm(everySeconds);
    Scorer.#follow(new WeakRef(this), { newer, everySeconds, signal }, everySeconds);
  }

  get version() {
    return this.#formula.version;
  }

  get generation() {
    return this.#formula.generation;
  }

  get stale() {
    return !this.following || this.error !== null || now() > this.#freshUntil;
  }

  predict(given) {
    const one = (row, number) =>
      this.#formula.predict(plainFeatures(queryOf(row).features, number), number);
    return isMany(given) ? given.map(one) : one(given, 0);
  }

  close() {
    this.following = false;
  }

  // The timer does not keep the process alive, and the weak reference lets the scorer be freed.
  static #follow(held, feed, seconds) {
    const turn = async () => {
      const scorer = held.deref();
      if (feed.signal?.aborted) scorer?.close();
      if (!scorer?.following) return;
      Scorer.#follow(held, feed, await scorer.#update(feed));
    };
    setTimeout(turn, Math.min(1000 * seconds, 2 ** 31 - 1)).unref?.();
  }

  // Gives the seconds until the next.
  async #update({ newer, everySeconds }) {
    const began = now();
    try {
      const document = await newer(`"${this.generation}-${this.version}"`);
      // Another replica may be a moment behind the last.
      if (
        document &&
        (document.generation !== this.generation || document.version > this.version)
      ) {
        this.#formula = new Formula(document);
      }
      const rest = document ? REST * (now() - began) : 0;
      const seconds = Math.max(everySeconds, Math.min(rest, LONGEST_REST_SECONDS));
      this.#confirm(seconds);
      return seconds;
    } catch (error) {
      this.error = error;
      return everySeconds;
    }
  }

  #confirm(seconds) {
    this.#freshUntil = now() + seconds + SILENT_SECONDS;
    this.error = null;
  }
}
