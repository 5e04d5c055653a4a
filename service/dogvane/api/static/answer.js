// A prediction in words and bars.

import { Bar } from "./bars.js";
import { html } from "./dom.js";
import { count, labelName, listed, percent, plain, signed } from "./format.js";
import { flattened, isIgnored } from "./lib/flattening.js";
import { positiveClass } from "./status.js";

const MOST_ROWS = 5;

// An answer to another question than the one that was meant is not shown until it is asked for.
export function answerOf(prediction, features, state) {
  if (prediction.label === null) {
    return [html("p", { class: "note" }, "The model has met no class yet.")];
  }
  const reasons = prediction.contributions
    ? reasonsOf(prediction, state)
    : html(
        "p",
        { class: "note" },
        "The reasons would show raw history, so they need a write token.",
      );
  const parts = [verdictOf(prediction), ...likeliest(prediction), reasons];
  const doubts = doubtsOf(prediction, features, state.settings);
  if (!doubts.length) return parts;
  return [
    html("p", { class: "notice warn" }, doubts.join(" ")),
    html("details", {}, html("summary", {}, "Show the answer all the same"), ...parts),
  ];
}

function doubtsOf({ unknown = [], contributions }, features, { ignore = [] }) {
  const given = [...flattened({ ...features })].filter(([, value]) => value !== null);
  const ignored = given.map(([name]) => name).filter((name) => isIgnored(name, new Set(ignore)));
  // The server lists no unknown words, since most texts have one.
  const wordy = given.some(([, value]) => typeof value === "string");
  const idle = wordy && contributions?.every(isStandIn) && !unknown.length && !ignored.length;
  return [
    !given.length && "No feature has a value.",
    unknown.length && `The model has never seen ${listed(unknown)}.`,
    ignored.length && `The model ignores ${listed(ignored)}.`,
    idle && "The model has no weight for any word or value here.",
  ].filter(Boolean);
}

const isStandIn = ({ feature }) => / \((missing|new)\)$/.test(feature);

function verdictOf({ label, probability, probabilities, version }) {
  const named = typeof label === "string";
  const binary = probability === null ? null : label ? probability : 1 - probability;
  const chance = named ? probabilities?.[label] : binary;
  const facts = [chance != null && `${percent(chance)} likely`, `version ${count(version)}`];
  const verdict = html("strong", {}, html("bdi", {}, named ? plain(label) : `Label ${label}`));
  const note = html("span", { class: "note" }, facts.filter(Boolean).join(" · "));
  return html("p", {}, verdict, " ", note);
}

function likeliest({ probabilities }) {
  const classes = Object.entries(probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  if (classes.length <= 2) return [];
  const rows = classes.slice(0, MOST_ROWS).map(([name, p]) => new Bar(name).show(p, percent(p)));
  return [table("Likeliest classes", rows, { class: "from-zero" })];
}

// The score and its terms are those of the positive class, where there is one, whichever won.
export function reasonsOf({ label, score, contributions }, { settings }, most = MOST_ROWS) {
  const subject = positiveClass(settings) ?? (typeof label === "string" ? label : 1);
  const terms = contributions.slice(0, most);
  const rest = terms.reduce((left, { contribution }) => left - contribution, score);
  terms.push({ feature: "baseline and the rest", contribution: rest });
  const largest = Math.max(...terms.map(({ contribution }) => Math.abs(contribution))) || 1;
  const rows = terms.flatMap(({ feature, contribution, note }) => {
    const bar = new Bar(feature).show(contribution / largest, signed(contribution));
    if (!note) return [bar];
    return [bar, html("tr", { class: "reason" }, html("td", { class: "note" }, plain(note)))];
  });
  rows.at(-1).className = "bias";
  const why = subject === label ? "Why" : "Why not";
  return table(`${why} ${labelName(subject)}: score ${signed(score)}`, rows);
}

function table(caption, rows, attributes = {}) {
  return html("table", attributes, html("caption", {}, caption), html("tbody", {}, ...rows));
}
