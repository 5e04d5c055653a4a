// The prediction form's fields: one for each of the features that weigh most.

import { $, arrange, html, named } from "./dom.js";

export const MOST_FIELDS = 60;

const LONGEST_NARROW = 24;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const BOOLEANS = new Map([
  ["true", true],
  ["false", false],
]);
const EXAMPLES = { time: "2024-03-01T22:15" };

let made = 0;

export class Fields {
  #fields = new Map();

  // A field makes way for a weightier feature only while it is empty and nobody is in it.
  offer(features) {
    const largest = new Set(features.toSorted((a, b) => b.size - a.size).slice(0, MOST_FIELDS));
    const kept = features.filter((one) => largest.has(one) || this.#fields.get(one.name)?.inUse);
    this.#fields = new Map(
      kept.map((one) => [one.name, this.#fields.get(one.name) ?? new Field(one)]),
    );
    for (const { name, values } of kept) this.#fields.get(name).suggest(values);
    const labels = [...this.#fields.values()].map((field) => field.label);
    arrange($("fields"), labels);
  }

  // What is no number in a field for one stays a string.
  get values() {
    return Object.fromEntries([...this.#fields].map(([name, field]) => [name, field.value]));
  }

  // Takes the values that have a field, and gives the names of the others.
  fill(values) {
    const fits = (name) => this.#fields.get(name)?.holds(values.get(name));
    for (const [name, field] of this.#fields) field.value = fits(name) ? values.get(name) : null;
    return [...values.keys()].filter((name) => !fits(name) && values.get(name) !== null);
  }

  check() {
    for (const [name, { type, value }] of this.#fields) {
      if (type !== "number" || typeof value !== "string") continue;
      const way = value.includes(",") ? "; write decimals with a point, and no commas" : "";
      throw new Error(`“${value}” in ${name} is not a number${way}`);
    }
  }
}

class Field {
  #input;
  #options;
  #known = new Set();

  // A number's field takes text too: the browser's own would read 55,5 as 555 without a word.
  constructor({ name, type }) {
    this.type = type;
    const placeholder = EXAMPLES[type] ?? type;
    this.#input = html("input", { placeholder, autocomplete: "off", autocapitalize: "off" });
    this.label = html("label", { class: type }, named(name), this.#input);
    this.label.classList.toggle("wide", name.length > LONGEST_NARROW);
    if (type === "category") {
      this.#options = this.label.appendChild(html("datalist", { id: `values-${made++}` }));
      this.#input.setAttribute("list", this.#options.id);
    }
  }

  get inUse() {
    return this.#input.value !== "" || document.activeElement === this.#input;
  }

  get value() {
    if (this.type === "category" && !this.#known.has(this.#input.value)) {
      // Known values with commas between them are a set.
      const members = this.#input.value.split(",").map((member) => member.trim());
      if (members.length > 1 && members.every((member) => this.#known.has(member))) return members;
    }
    if (this.type !== "number") return this.#input.value || null;
    const text = this.#input.value.trim().replace(/^−/, "-");
    if (NUMBER.test(text) && Number.isFinite(Number(text))) return Number(text);
    return BOOLEANS.get(text) ?? (text || null);
  }

  set value(value) {
    this.#input.value = [value ?? ""].flat().join(", ");
  }

  holds(value) {
    if (!Array.isArray(value)) return true;
    const isListable = (member) => this.#known.has(member) && !member.includes(",");
    return value.every(isListable) && (value.length < 2 || !this.#known.has(value.join(", ")));
  }

  suggest(values) {
    this.#known = values;
    if (document.activeElement === this.#input) return;
    const options = [...values].sort().map((value) => html("option", { value }));
    this.#options?.replaceChildren(...options);
  }
}
