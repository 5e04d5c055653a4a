// The health of the features that predictions are asked for.

import { $, html, named, rebuild, write } from "./dom.js";
import { count, counted, percent, quantity } from "./format.js";

const MOST_ROWS = 100;
const NO_PREDICTIONS =
  "No predictions yet. Their features are watched for a broken feed, with no labels.";
const NO_FEATURES = "Features are watched once the model has met them in a sample or a refit.";

export function paintInputs(inputs) {
  const { predictions = 0, rows = 0, features = [] } = inputs ?? {};
  const ailing = features.filter(({ cause }) => cause);
  const shown = [...ailing, ...features.filter(({ cause }) => !cause)].slice(0, MOST_ROWS);
  write($("input-count"), rows ? `the last ${counted(rows, "prediction")}` : "");
  $("inputs").hidden = !inputs;
  $("input-table").hidden = !shown.length;
  $("no-inputs").hidden = shown.length > 0;
  write($("no-inputs"), predictions ? NO_FEATURES : NO_PREDICTIONS);
  rebuild($("input-rows"), shown.map(cellsOf), (rows) => rows.map(rowOf));
  const more = features.length - shown.length;
  const notes = [
    predictions && `${counted(predictions, "prediction was", "predictions were")} watched in all.`,
    more && `${count(more)} more features are not shown.`,
  ];
  write($("inputs-note"), notes.filter(Boolean).join(" "));
}

function cellsOf({ feature, armed, cause, missing, repeated, mean }) {
  const [health, tone] = cause ? [cause, "alarm"] : armed ? ["usual", "good"] : ["learning", ""];
  const figures = [percent(missing), percent(repeated), quantity(mean)];
  return { feature, health, tone, figures };
}

function rowOf({ feature, health, tone, figures }) {
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, named(feature)),
    ...figures.map((text) => html("td", { class: "value" }, text)),
    html("td", { class: `value flag ${tone}` }, health),
  );
}
