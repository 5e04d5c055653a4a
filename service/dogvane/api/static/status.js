// What a state means, where more than one part of the page says it.

import { Store } from "./storage.js";

// Below this share of positives, the error says little. `dogvane show` has the same rule.
const RARE_SHARE = 0.2;
// A page that leads with ranking goes on doing so up to this share, so that it does not flicker.
const STILL_RARE_SHARE = 0.3;
// By the code of a warning, gravest first.
const CONCERNS = {
  data_lost: { label: "data lost", tone: "bad" },
  input_alarm: { label: "input alarm", tone: "alarm" },
  labels_silent: { label: "labels silent", tone: "warn" },
};

// By model: the alarms and the unstored predictions that were marked as seen in this browser.
const seen = new Store("localStorage", "seen");

function seenOf({ name, generation }) {
  const [of, ...counts] = seen.get(name)?.split(" ") ?? [];
  const [alarms = 0, unstored = 0] = of === generation ? counts.map(Number) : [];
  return { alarms, unstored };
}

// An alarm is news until it is marked as seen, however many samples have come since.
export const unseenAlarm = (state) =>
  state.drift.alarms > seenOf(state).alarms ? state.drift.last : null;

export const unseenUnstored = (state) => state.unstored > seenOf(state).unstored;

export function markSeen({ name, generation, drift, unstored }) {
  seen.set(name, `${generation} ${drift.alarms} ${unstored}`);
}

// Why a model needs attention, if it does. These are the reasons of `dogvane models --attention`.
export function concernOf(model) {
  if (model.problem) return { label: "stopped", tone: "bad" };
  const code = Object.keys(CONCERNS).find((one) => model.warning_codes.includes(one));
  if (code) return CONCERNS[code];
  if (unseenUnstored(model)) return { label: "not stored", tone: "warn" };
  return model.warnings.length ? { label: "warning", tone: "warn" } : null;
}

// The word beside a model in the list, if there is one.
export function flagOf(model) {
  const concern = concernOf(model);
  if (concern) return concern;
  if (model.settings.paused) return { label: "paused", tone: "warn" };
  return unseenAlarm(model) ? { label: "drift", tone: "alarm" } : null;
}

// Before both classes have come, a default label suggests that the other one is rare.
export function hasRareClass({ metrics, error, settings }, already = false) {
  if (metrics.average_precision == null) {
    return settings.default_label != null && !hasManyClasses(settings);
  }
  return (metrics.base_rate ?? error.majority) < (already ? STILL_RARE_SHARE : RARE_SHARE);
}

const hasManyClasses = ({ classes }) => classes === "open" || classes?.length > 2;

export const hasThreshold = (settings) =>
  ["auto", "forest"].includes(settings.rule) &&
  (!hasManyClasses(settings) || settings.positive != null);

// The class whose weights and angle a state shows at its top level, if it has several.
export function leadingClass({ classes, settings, bias, angle, weights }) {
  // By its values, since JavaScript puts keys that look like numbers out of order.
  const same = ([, one]) =>
    one.bias === bias && one.angle === angle && one.weights[0] === weights[0];
  const matching = Object.entries(classes ?? {}).filter(same);
  const names = matching.map(([name]) => name);
  return names.includes(settings.positive) ? settings.positive : names[0];
}

export function positiveClass({ positive, classes }) {
  return positive ?? (Array.isArray(classes) && classes.length === 2 ? classes[1] : undefined);
}

// Only between two features has an angle a sign.
export const isSigned = (state) => state.feature_names.length === 2 || state.angle < 0;
