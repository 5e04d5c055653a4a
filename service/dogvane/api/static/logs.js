// The lists of drift alarms and of rejected entries.

import { $, arrange, html, rebuild, write } from "./dom.js";
import { count, degrees, percent, plain, sentence, signed } from "./format.js";

const MOVES_SHOWN = 3;
const items = new WeakMap();

export function paintAlarms({ drift, settings }, alarms) {
  for (const alarm of alarms) if (!items.has(alarm)) items.set(alarm, alarmItem(alarm));
  arrange($("alarm-list"), alarms.map((alarm) => items.get(alarm)).reverse());
  $("alarm-list").hidden = !alarms.length;
  $("no-alarms").hidden = alarms.length > 0;
  write($("alarm-count"), drift.alarms ? `${count(drift.alarms)} in all` : "");
  write($("no-alarms"), quietReason(drift, settings));
}

function quietReason({ armed }, { drift_sensitivity }) {
  if (drift_sensitivity === 0) return "None. The detector is off: drift_sensitivity is 0.";
  if (!armed) return "None. The detector is still measuring how far the weights usually wander.";
  return "None. One is raised when the weights turn, or the error rises, by more than usual.";
}

function alarmItem({ number, sample, cause, turn, error_before, error_after, features }) {
  const move = ({ feature, before, after }) =>
    html(
      "li",
      {},
      html("bdi", { title: plain(feature) }, plain(feature)),
      html("span", {}, `${signed(before, 2)} → ${signed(after, 2)}`),
    );
  const errors = `${percent(error_before)} → ${percent(error_after)}`;
  const [title, detail] =
    cause === "error"
      ? ["The error rose", `${errors}, turned ${degrees(turn, 0)}`]
      : [`The weights turned ${degrees(turn, 0)}`, `error ${errors}`];
  return html(
    "li",
    {},
    html("span", { class: "badge" }, count(number)),
    html("h3", {}, title),
    html("p", { class: "note" }, `At sample ${count(sample)}; ${detail}`),
    html("ul", { class: "moves" }, ...features.slice(0, MOVES_SHOWN).map(move)),
  );
}

export function paintRejections(rejections) {
  $("rejections").hidden = !rejections.length;
  rebuild($("rejection-list"), rejections, () => rejections.map(rejectionItem));
}

function rejectionItem({ position, reason, entry }) {
  const fields = Object.entries(entry).map(([name, value]) => `${plain(name)} ${plain(value)}`);
  return html(
    "li",
    {},
    html("p", {}, sentence(reason)),
    html("code", { class: "note" }, [position, ...fields].join("  ")),
  );
}
