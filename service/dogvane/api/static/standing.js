// What a state means, where more than one part of the page says it.

import { Store } from "./storage.js";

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

export const unseenLosses = (state) => state.unstored > seenOf(state).unstored;

export function markSeen({ name, generation, drift, unstored }) {
  seen.set(name, `${generation} ${drift.alarms} ${unstored}`);
}

// What a model in the list needs attention for, if anything.
export function trouble(model) {
  if (model.problem) return { label: "stopped", tone: "bad" };
  if (model.settings.paused) return { label: "paused", tone: "warn" };
  if (unseenAlarm(model)) return { label: "drift", tone: "alarm" };
  if (model.warnings.length || unseenLosses(model)) return { label: "warning", tone: "warn" };
  return null;
}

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
