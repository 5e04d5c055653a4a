// The lists of drift alarms and of rejected entries.

import { $, arrange, html, named, rebuild, write } from "./dom.js";
import { count, degrees, moment, percent, plain, sentence, signed } from "./format.js";

const MOVES_SHOWN = 3;
const CAUSES = {
  direction: "The weights turned",
  error: "The error rose",
  margin: "What was learned fits less well",
};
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

// An alarm's turns are from before the change, where the charts' are from the reference.
function alarmItem(alarm) {
  const { number, sample, time, cause, turn, error_before, error_after, features } = alarm;
  const move = ({ feature, before, after }) =>
    html("li", {}, named(feature), html("span", {}, `${signed(before, 2)} → ${signed(after, 2)}`));
  const scores =
    alarm.score_angle == null ? "" : `the scores turned ${degrees(alarm.score_angle, 0)} and `;
  const facts = [
    `At sample ${count(sample)}${time ? `, ${moment(time)}` : ""}`,
    alarm.class != null && `class “${plain(alarm.class)}”`,
    `error ${percent(error_before)} → ${percent(error_after)}`,
    `since ${alarm.since == null ? "before the change" : count(alarm.since)}, ${scores}the weights turned ${degrees(turn, 0)}`,
  ];
  return html(
    "li",
    {},
    html("span", { class: "badge" }, count(number)),
    html("h3", {}, CAUSES[cause] ?? sentence(cause)),
    html("p", { class: "note" }, facts.filter(Boolean).join("; ")),
    html("ul", { class: "moves" }, ...features.slice(0, MOVES_SHOWN).map(move)),
  );
}

export function paintRejections(rejections) {
  $("rejections").hidden = rejections?.length === 0;
  const note = "They hold raw data, so only a write token can see them.";
  rebuild($("rejection-list"), rejections, () =>
    rejections ? rejections.map(rejectionItem) : [html("li", { class: "note" }, note)],
  );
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
