// Numbers and names as people read them.

export const NOTHING = "–";

const UNITS = { day: 86400, hour: 3600, minute: 60 };
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const conjunction = new Intl.ListFormat("en-GB");

export const minus = (text) => String(text).replace(/^-/, "−");
export const count = (number) => whole.format(number);
export const compact = (number) => short.format(number);
export const figure = (number) => (number < 1e8 ? count(number) : compact(number));
export const counted = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;
export const toDegrees = (radians) => (radians * 180) / Math.PI;

export function percent(rate) {
  if (rate == null) return NOTHING;
  return `${(100 * rate).toFixed(rate > 0 && rate < 0.01 ? 2 : 1)}%`;
}

export function degrees(radians, digits = 1) {
  if (radians == null) return NOTHING;
  // Through Number, which has no −0.0.
  return `${minus(Number(toDegrees(radians).toFixed(digits)).toFixed(digits))}°`;
}

export function signed(number, digits = 3) {
  const size = Math.abs(number);
  const plainly = size === 0 || (size < 1e4 && size >= 1e-4);
  return (number < 0 ? "−" : "+") + (plainly ? size.toFixed(digits) : size.toExponential(1));
}

// A value in the user's own units, whatever its size.
export function quantity(number) {
  if (number == null) return NOTHING;
  const size = Math.abs(number);
  if (size >= 1e15 || (size > 0 && size < 1e-3)) return minus(number.toExponential(1));
  return minus(
    size < 1e3 ? Number(number.toPrecision(3)) : size < 1e5 ? count(number) : compact(number),
  );
}

export function duration(seconds) {
  const [unit, size] = Object.entries(UNITS).find(([, one]) => seconds >= one) ?? ["second", 1];
  const number = Number((seconds / size).toPrecision(3));
  return `${number} ${unit}${number === 1 ? "" : "s"}`;
}

// A time from the server, in the reader's own zone. Both give undefined for no time.
export const moment = (time) => (time ? dateAndTime.format(new Date(time)) : undefined);

export function ago(time) {
  if (!time) return undefined;
  const seconds = (Date.now() - new Date(time)) / 1000;
  const size = Object.values(UNITS).find((one) => seconds >= one) ?? 1;
  return seconds < 5 ? "just now" : `${duration(Math.round(seconds / size) * size)} ago`;
}

export const labelName = (label) =>
  typeof label === "string" ? `“${plain(label)}”` : label === null ? "nothing" : `label ${label}`;

export const listed = (names) => conjunction.format(names.map((name) => `“${plain(name)}”`));

// A user's text, with the characters that would hide or reorder its neighbours spelled out.
export const plain = (text) => spelledOut(text) || '""';

export function spelledOut(text) {
  const spelled = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, spelled);
}

// The server's messages begin in lower case and have no full stop.
export function sentence(message) {
  return plain(message)
    .replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())
    .replace(/(?<![.?])$/, ".");
}
