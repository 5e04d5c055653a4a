// Looking up one case by its id, or the history of one entity. Both need a write token.

import { reasonsOf } from "./answer.js";
import { $, facts, html, named, rebuild } from "./dom.js";
import { labelName, moment, percent, plain, quantity, sentence } from "./format.js";
import { flattened } from "./lib/flattening.js";
import { client } from "./server.js";

const CASE = "";
const MOST_FEATURES = 200;
const SPANS = { "1h": "Hour", "1d": "Day", "7d": "Week", "90d": "90 days" };
const FORBIDDEN =
  "Cases and histories hold raw data, so only a write token can see them. Choose “Forget token” to enter one.";

export class Lookup {
  #state;
  #asking = new AbortController();

  constructor() {
    $("lookup-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#forget();
      this.#show($("lookup-kind").value, $("lookup-id").value);
    });
  }

  reset() {
    this.#forget();
    $("lookup-id").value = "";
  }

  paint(state) {
    this.#state = state;
    const entities = state.settings.entities ?? [];
    $("lookup-kind").hidden = !entities.length;
    rebuild($("lookup-kind"), entities, () => [
      html("option", { value: CASE }, "Case"),
      ...entities.map((value) => html("option", { value }, plain(value))),
    ]);
    const kind = $("lookup-kind").value;
    $("lookup-id").placeholder = kind === CASE ? "The id of a case" : `The id of a ${plain(kind)}`;
  }

  #forget() {
    this.#asking.abort();
    for (const place of ["case", "entity"]) $(place).replaceChildren();
  }

  async #show(kind, id) {
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    const [{ name }, place] = [this.#state, $(kind === CASE ? "case" : "entity")];
    const read = (key) =>
      kind === CASE
        ? client.case(name, key, { signal })
        : client.entity(name, kind, key, { signal });
    try {
      // Ids are exact, but a pasted one often has a space at its end.
      const found = await read(id).catch((error) => {
        const padded = error.code === "not_found" && id.trim() && id.trim() !== id;
        return padded ? read(id.trim()) : Promise.reject(error);
      });
      place.replaceChildren(...(kind === CASE ? this.#caseParts(found) : entityParts(found)));
    } catch (error) {
      if (signal.aborted) return;
      const message = error.status === 403 ? FORBIDDEN : sentence(error.message);
      place.replaceChildren(html("p", { class: "error" }, message));
    }
  }

  #caseParts(found) {
    const features = flattened({ ...namedValues(found.features) });
    const links = (this.#state.settings.entities ?? []).flatMap((entity) => {
      const ids = entity.split("+").map((part) => features.get(part));
      if (!ids.every((id) => typeof id === "string" || Number.isSafeInteger(id))) return [];
      const id = ids.length > 1 ? JSON.stringify(ids.map(String)) : String(ids[0]);
      const button = html("button", {}, "History of this ", named(entity));
      button.addEventListener("click", () => this.#show(entity, id));
      return [button];
    });
    const values = [...features].map(([name, value]) => [name, spelled(value)]);
    const more = values.splice(MOST_FEATURES).length;
    return [
      part(["Case ", named(found.id)], list(storyOf(found))),
      part(
        ["What was sent"],
        list(more ? [...values, ["…", `${more} more`]] : values),
        html("p", { class: "links" }, ...links),
      ),
      found.prediction?.contributions
        ? part(["Why it was flagged"], reasonsOf(found.prediction, this.#state, Infinity))
        : part(["Why"], html("p", { class: "note" }, "Reasons are kept only for flagged cases.")),
    ];
  }
}

const part = (title, ...children) => html("div", {}, html("h3", {}, ...title), ...children);
const list = (pairs) => html("dl", { class: "facts" }, ...facts(pairs));

function namedValues(features) {
  return Array.isArray(features)
    ? Object.fromEntries(features.map((value, at) => [`x${at}`, value]))
    : features;
}

function spelled(value) {
  // JavaScript has already rounded such a number.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return `about ${quantity(value)}`;
  return typeof value === "string" ? value : JSON.stringify(value);
}

function storyOf({ time, prediction, status, label, label_time, weight, replaced }) {
  const outcome = (status, label) =>
    ({ labelled: labelName(label), default: `${labelName(label)}, by default` })[status] ?? status;
  return [
    [prediction ? "Scored" : "Opened by a label", moment(time)],
    prediction && ["Predicted", labelName(prediction.label)],
    prediction?.probability != null && ["Probability", percent(prediction.probability)],
    prediction?.probability != null && [
      "Threshold then",
      `${quantity(100 * prediction.threshold)}%`,
    ],
    ["Outcome", outcome(status, label)],
    label_time && ["Outcome came", moment(label_time)],
    weight !== 1 && ["Weight", quantity(weight)],
    ...replaced.map((old) => [
      "Earlier",
      `${outcome(old.status, old.label)} (${moment(old.time)})`,
    ]),
  ].filter(Boolean);
}

function entityParts({ feature, value, last_seen, numbers, classes = {}, ...counts }) {
  const cell = (tag, text) => html(tag, { class: "value" }, text);
  const rounded = (number) => quantity(Number(number.toFixed(1)));
  const row = ([key, name]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      ...Object.keys(SPANS).map((span) => cell("td", rounded(counts[key][span]))),
    );
  const head = html("tr", {}, html("td"), ...Object.values(SPANS).map((span) => cell("th", span)));
  const rows = Object.entries({ events: "Events", labels: "Labels", positives: "Positives" });
  const usual = Object.entries(numbers).map(([name, { mean, spread }]) => [
    `Usual ${name}`,
    `${quantity(mean)} ± ${quantity(spread)}`,
  ]);
  const byClass = Object.entries(classes).map(([name, n]) => [`Labelled ${name}`, rounded(n)]);
  const note = "Counts are as of its last event. Each fades by half over its span.";
  return [
    part(
      [named(feature), " ", named(value)],
      list([["Last seen", moment(last_seen)], ...usual, ...byClass]),
    ),
    part(
      ["Recent activity"],
      html(
        "table",
        { class: "grid" },
        html("thead", {}, head),
        html("tbody", {}, ...rows.map(row)),
      ),
      html("p", { class: "note" }, note),
    ),
  ];
}
