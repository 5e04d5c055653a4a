// What a state means, where more than one part of the page says it.

import { Store } from "./storage.js";

// By model: the newest alarm that someone has marked as seen in this browser.
const seen = new Store("localStorage", "seen");

// An alarm is news until it is marked as seen, however many samples have come since.
export function unseenAlarm({ name, generation, drift }) {
  const [of, number] = seen.get(name)?.split(" ") ?? [];
  return of === generation && Number(number) >= drift.alarms ? null : drift.last;
}

export function markSeen({ name, generation, drift }) {
  seen.set(name, `${generation} ${drift.alarms}`);
}

// What a model in the list needs attention for, if anything.
export function trouble(model) {
  if (model.problem) return { label: "stopped", tone: "bad" };
  if (model.settings.paused) return { label: "paused", tone: "warn" };
  if (unseenAlarm(model)) return { label: "drift", tone: "alarm" };
  if (model.warnings.length) return { label: "warning", tone: "warn" };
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
