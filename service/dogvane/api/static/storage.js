// Strings that outlast a reload. Where a browser blocks site data, they last only until then.

// From this file's own address, so that a proxy may put the page under any path.
export const base = new URL("..", import.meta.url);

export class Store {
  #kind;
  #prefix;
  #fallback = new Map();

  // `kind` is "localStorage" or "sessionStorage".
  constructor(kind, topic) {
    this.#kind = kind;
    this.#prefix = `dogvane ${topic} ${base.pathname}`;
  }

  get(key) {
    try {
      return globalThis[this.#kind].getItem(this.#prefix + key) ?? this.#fallback.get(key);
    } catch {
      return this.#fallback.get(key);
    }
  }

  set(key, value) {
    try {
      if (value === undefined) globalThis[this.#kind].removeItem(this.#prefix + key);
      else globalThis[this.#kind].setItem(this.#prefix + key, value);
    } catch {
      this.#fallback.set(key, value);
    }
  }
}
