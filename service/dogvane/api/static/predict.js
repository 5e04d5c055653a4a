// The form that tries a prediction. It asks for a trial, which is neither kept nor counted.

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
  // The JSON's entries that have no field, and whether a field has changed since the JSON was left.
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
      this.#forgetAnswer();
      if ($("as-json").checked) this.#fillJson();
      else this.#fillFields();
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
    const names = listed(this.#beyond.map(([name]) => name));
    write($("predict-note"), left ? `The JSON also sends ${names}.` : this.#hint);
  }

  #forgetAnswer() {
    this.#asking.abort();
    $("prediction").replaceChildren();
  }

  get #entered() {
    const { values } = this.#fields;
    const beyond = this.#beyond.filter(([name]) => (values[name] ?? null) === null);
    return { ...values, ...Object.fromEntries(beyond) };
  }

  // JSON that is still true to the fields is left as it was typed.
  #fillJson() {
    if ($("json").value.trim() && !this.#edited) return;
    $("json").value = JSON.stringify(this.#entered, null, 2);
  }

  // If the fields cannot stand for the JSON, it stays in view with the reason.
  #fillFields() {
    try {
      const features = $("json").value.trim() ? parsed($("json").value) : {};
      if (Array.isArray(features)) throw new Error("only named features can be shown as fields");
      this.#beyond = this.#fields.fill(flattened(features));
      this.#edited = false;
    } catch (error) {
      $("as-json").checked = true;
      complain(error);
    }
  }

  async #predict() {
    this.#forgetAnswer();
    const { signal } = (this.#asking = new AbortController());
    try {
      if (!$("as-json").checked) this.#fields.check();
      const features = $("as-json").checked ? parsed($("json").value) : this.#entered;
      const ask = (explain) =>
        client.predict(this.#features.model, { features }, { explain, trial: true, signal });
      // A read token may not have the reasons of a model with entities.
      const prediction = await ask(true).catch((error) =>
        error.status === 403 ? ask(false) : Promise.reject(error),
      );
      $("prediction").replaceChildren(...answerOf(prediction, features, this.#state));
    } catch (error) {
      if (!signal.aborted) complain(error);
    }
  }
}

function complain(error) {
  const where = error.feature === undefined ? "" : `feature “${error.feature}”: `;
  const message = sentence(where + (error.reason ?? error.message));
  $("prediction").replaceChildren(html("p", { class: "error" }, message));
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
