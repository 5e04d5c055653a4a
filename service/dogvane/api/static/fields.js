// The prediction form's fields: one for each of the features that weigh most.

import { $, arrange, html, named } from "./dom.js";

export const MOST_FIELDS = 60;

const MOST_IN_A_COLUMN = 12;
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
    $("predict").classList.toggle("many", labels.length > MOST_IN_A_COLUMN);
  }

  // What is no number in a field for one stays a string.
  get values() {
    return Object.fromEntries([...this.#fields].map(([name, field]) => [name, field.value]));
  }

  // Takes the values that have a field, and gives the entries of the others.
  fill(values) {
    for (const [name, field] of this.#fields) field.value = values.get(name) ?? null;
    return [...values].filter(([name, value]) => !this.#fields.has(name) && value !== null);
  }

  check() {
    for (const [name, { type, value, typed }] of this.#fields) {
      if (type !== "number" || typeof value !== "string" || !typed) continue;
      const way = value.includes(",") ? "; write decimals with a point, and no commas" : "";
      throw new Error(`“${value}” in ${name} is not a number${way}`);
    }
  }
}

class Field {
  #input;
  #options;
  #known = new Set();
  // The value from the JSON, until it is typed over. A field cannot spell every value exactly.
  #given;

  // A number's field takes text too: the browser's own would read 55,5 as 555 without a word.
  constructor({ name, type }) {
    this.type = type;
    const placeholder = EXAMPLES[type] ?? type;
    const attributes = { placeholder, autocomplete: "off", autocapitalize: "off" };
    this.#input = html(type === "text" ? "textarea" : "input", attributes);
    this.#input.addEventListener("input", () => (this.#given = undefined));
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

  get typed() {
    return this.#given === undefined;
  }

  get value() {
    if (!this.typed) return this.#given;
    if (this.#known.has(this.#input.value)) return this.#input.value || null;
    const text = this.#input.value.trim();
    if (this.type === "category" && !this.#known.has(text)) {
      // Known values with commas between them are a set.
      const members = text.split(",").map((member) => member.trim());
      if (members.length > 1 && members.every((member) => this.#known.has(member))) return members;
    }
    if (this.type !== "number") return text || null;
    const number = text.replace(/^−/, "-");
    if (NUMBER.test(number) && Number.isFinite(Number(number))) return Number(number);
    return BOOLEANS.get(text) ?? (text || null);
  }

  set value(value) {
    const text = [value ?? ""].flat().join(", ");
    this.#given = value;
    this.#input.value = this.type === "text" ? text : text.replace(/[\r\n]+/g, " ");
  }

  suggest(values) {
    this.#known = values;
    if (document.activeElement === this.#input) return;
    const options = [...values].sort().map((value) => html("option", { value }));
    this.#options?.replaceChildren(...options);
  }
}
