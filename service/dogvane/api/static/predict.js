// The form that tries a prediction. It sends no id, so it stores nothing and teaches nothing.

import { answerOf } from "./answer.js";
import { $, html, write } from "./dom.js";
import { Features } from "./features.js";
import { Fields, MOST_FIELDS } from "./fields.js";
import { listed, sentence } from "./format.js";
import { flattened } from "./lib/flattening.js";
import { isObject, queryOf } from "./lib/values.js";
import { client } from "./server.js";

const SURVEY_MS = 2000;

export class PredictionForm {
  #features;
  #fields;
  #state;
  #surveyed;
  #surveyedAt;
  #hint;
  // The names in the JSON that no field can hold, and whether a field has changed since it was left.
  #beyond;
  #edited;
  #asking = new AbortController();

  constructor() {
    $("predict-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#predict();
    });
    $("predict-form").addEventListener("input", () => this.#forgetAnswer());
    $("fields").addEventListener("input", () => (this.#edited = true));
    $("as-json").addEventListener("change", () => {
      if ($("as-json").checked) this.#fillJson();
      else this.#fillFields();
      this.#forgetAnswer();
      this.#paintView();
    });
  }

  reset(name) {
    this.#features = new Features(name);
    this.#fields = new Fields();
    this.#fields.offer([]);
    [this.#surveyed, this.#surveyedAt] = [null, -Infinity];
    [this.#hint, this.#beyond, this.#edited] = ["", [], false];
    $("json").value = "";
    $("as-json").checked = false;
    this.#forgetAnswer();
    this.#paintView();
  }

  async paint(state) {
    this.#state = state;
    if (state.version === this.#surveyed) return;
    if (performance.now() - this.#surveyedAt < SURVEY_MS) return;
    const asked = this.#features;
    this.#surveyedAt = performance.now();
    const features = await asked.of(state).catch(() => null);
    if (!features || asked !== this.#features) return;
    this.#surveyed = state.version;
    this.#fields.offer(features);
    this.#hint = hintOf(features.length);
    this.#paintView();
  }

  #paintView() {
    const json = $("as-json").checked;
    $("json").hidden = !json;
    $("fields").hidden = json;
    const left = !json && this.#beyond.length > 0;
    write($("predict-note"), left ? `Only the JSON has ${listed(this.#beyond)}.` : this.#hint);
  }

  #forgetAnswer() {
    this.#asking.abort();
    $("prediction").replaceChildren();
  }

  // What was typed as JSON is never thrown away: the fields only change their own part of it.
  #fillJson() {
    const typed = $("json").value.trim() ? draft() : new Map();
    if (!typed || (typed.size && !this.#edited)) return;
    const entered = Object.entries(this.#fields.values);
    const own = entered.filter(([name, value]) => value !== null || !this.#beyond.includes(name));
    $("json").value = JSON.stringify(Object.fromEntries([...typed, ...own]), null, 2);
  }

  #fillFields() {
    const typed = draft();
    this.#beyond = typed ? this.#fields.fill(typed) : [];
    this.#edited = false;
  }

  async #predict() {
    this.#forgetAnswer();
    const { signal } = (this.#asking = new AbortController());
    try {
      if (!$("as-json").checked) this.#fields.check();
      const features = $("as-json").checked ? parsed($("json").value) : this.#fields.values;
      const options = { explain: true, signal };
      const prediction = await client.predict(this.#features.model, { features }, options);
      $("prediction").replaceChildren(...answerOf(prediction, features, this.#state));
    } catch (error) {
      if (signal.aborted) return;
      const where = error.feature === undefined ? "" : `feature “${error.feature}”: `;
      const message = sentence(where + (error.reason ?? error.message));
      $("prediction").replaceChildren(html("p", { class: "error" }, message));
    }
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
  if (!isObject(value)) throw new Error('give the features as an object, such as {"amount": 12}');
  return queryOf(value).features;
}

// The JSON's values by name, or null if fields cannot stand for it.
function draft() {
  try {
    const features = parsed($("json").value);
    return Array.isArray(features) ? null : flattened(features);
  } catch {
    return null;
  }
}
