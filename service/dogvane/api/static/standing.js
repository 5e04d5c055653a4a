// What a state means, where more than one part of the page says it.

// An alarm is news for this many windows of samples.
const RECENT_WINDOWS = 10;

export function recentAlarm({ drift, samples, settings }) {
  const recent = drift.last && samples - drift.last.sample <= RECENT_WINDOWS * settings.window;
  return recent ? drift.last : null;
}

// What a model in the list needs attention for, if anything.
export function trouble(model) {
  if (model.problem) return { label: "stopped", tone: "bad" };
  if (recentAlarm(model)) return { label: "drift", tone: "alarm" };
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
