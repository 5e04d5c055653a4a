// The form that tries a prediction. It sends no id, so it stores nothing and teaches nothing.

import { Bar } from "./bars.js";
import { $, html, write } from "./dom.js";
import { Features } from "./features.js";
import { count, percent, plain, sentence, signed } from "./format.js";
import { client } from "./server.js";

const MOST_FIELDS = 60;
const MOST_ROWS = 5;
const SURVEY_MS = 2000;

export class PredictionForm {
  #features;
  #fields = new Map();
  #surveyed;
  #surveyedAt;
  #asking = new AbortController();

  constructor() {
    $("predict-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#predict();
    });
    $("as-json").addEventListener("change", () => this.#switchView());
  }

  reset(name) {
    this.#asking.abort();
    this.#features = new Features(name);
    this.#fields = new Map();
    this.#surveyed = null;
    this.#surveyedAt = -Infinity;
    $("fields").replaceChildren();
    $("prediction").replaceChildren();
    write($("predict-note"), "");
    $("as-json").checked = false;
    this.#switchView();
  }

  // Fields are only ever added, so nothing moves or is lost while someone types.
  async paint(state) {
    if (state === this.#surveyed || performance.now() - this.#surveyedAt < SURVEY_MS) return;
    const asked = this.#features;
    this.#surveyedAt = performance.now();
    const features = await asked.of(state).catch(() => null);
    if (!features || asked !== this.#features) return;
    this.#surveyed = state;
    const largest = new Set(features.toSorted((a, b) => b.size - a.size).slice(0, MOST_FIELDS));
    for (const feature of features) {
      const room = largest.has(feature) && this.#fields.size < MOST_FIELDS;
      if (room && !this.#fields.has(feature.name)) {
        this.#fields.set(feature.name, new Field(feature, this.#fields.size));
        $("fields").append(this.#fields.get(feature.name).label);
      }
      this.#fields.get(feature.name)?.suggest(feature.values);
    }
    write($("predict-note"), hintOf(features.length));
  }

  #switchView() {
    const json = $("as-json").checked;
    if (json) $("json").value = JSON.stringify(this.#entered(), null, 2);
    $("json").hidden = !json;
    $("fields").hidden = json;
  }

  #entered() {
    return Object.fromEntries([...this.#fields].map(([name, field]) => [name, field.value]));
  }

  async #predict() {
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    try {
      const features = $("as-json").checked ? parsed($("json").value) : this.#entered();
      const options = { explain: true, signal };
      const prediction = await client.predict(this.#features.model, { features }, options);
      $("prediction").replaceChildren(...resultOf(prediction));
    } catch (error) {
      if (signal.aborted) return;
      const message = sentence(error.message.replace(/^sample 1[,:] /, ""));
      $("prediction").replaceChildren(html("p", { class: "error" }, message));
    }
  }
}

class Field {
  #type;
  #input;
  #options;

  constructor({ name, type }, number) {
    this.#type = type;
    this.#input = html("input", { placeholder: type, autocomplete: "off" });
    const title = html("bdi", { title: plain(name) }, plain(name));
    this.label = html("label", { class: type }, title, this.#input);
    if (type === "number") Object.assign(this.#input, { type, step: "any" });
    if (type === "category") {
      this.#options = this.label.appendChild(html("datalist", { id: `values-${number}` }));
      this.#input.setAttribute("list", this.#options.id);
    }
  }

  get value() {
    if (this.#input.value === "") return null;
    return this.#type === "number" ? this.#input.valueAsNumber : this.#input.value;
  }

  suggest(values) {
    if (document.activeElement === this.#input) return;
    const options = [...values].sort().map((value) => html("option", { value }));
    this.#options?.replaceChildren(...options);
  }
}

function hintOf(features) {
  if (!features) return "No features yet; JSON takes any.";
  if (features > MOST_FIELDS) return `These ${MOST_FIELDS} weigh most; JSON takes any.`;
  return "An empty field is a missing value.";
}

// Bare features, or a whole sample pasted in.
function parsed(text) {
  let value;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`that is not JSON: ${error.message}`);
  }
  return value?.features instanceof Object ? value.features : value;
}

function resultOf({ label, score, probability, probabilities, contributions, version }) {
  if (label === null) return [html("p", { class: "note" }, "The model has met no class yet.")];
  const named = typeof label === "string";
  const chance = named
    ? probabilities?.[label]
    : probability && (label ? probability : 1 - probability);
  const facts = [`score ${signed(score)}`, `version ${count(version)}`];
  if (chance != null) facts.unshift(`${percent(chance)} likely`);
  const verdict = html("strong", {}, html("bdi", {}, named ? plain(label) : `Label ${label}`));
  const parts = [html("p", {}, verdict, " ", html("span", { class: "note" }, facts.join(" · ")))];

  const classes = Object.entries(probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  if (classes.length > 2) {
    const rows = classes.slice(0, MOST_ROWS).map(([name, p]) => new Bar(name).show(p, percent(p)));
    parts.push(table("Likeliest classes", rows, { class: "from-zero" }));
  }
  if (contributions.length) {
    const largest = Math.abs(contributions[0].contribution);
    const row = ({ feature, contribution }) =>
      new Bar(feature).show(contribution / largest, signed(contribution));
    parts.push(table("Largest contributions", contributions.slice(0, MOST_ROWS).map(row)));
  }
  return parts;
}

function table(caption, rows, attributes = {}) {
  return html("table", attributes, html("caption", {}, caption), html("tbody", {}, ...rows));
}
