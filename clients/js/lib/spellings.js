// Reads a string as the server does: as a word for "missing", a number, a duration or a time.
// A time is read as its clock: its hour, if it has one, and its weekday, both as they were written.

export const LARGEST_VALUE = 1e30;

const MISSING = new Set([
  ...["", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "\\n"],
  ...["null", "none", "nil", "missing", "unknown", "undefined"],
]);
const MONTHS =
  "january february march april may june july august september october november december";
const UNITS = [1, 1e3, 1e6, 1e9];
// The server's idea of white space, which is not that of trim().
const SPACE = "[\\t-\\r\\x1c- \\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]";
const OUTER_SPACES = new RegExp(`^${SPACE}+|(?<!${SPACE})${SPACE}+$`, "g");
const NUMBER = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$/;
const FRACTION = /^[-+]?(?:0|[1-9]\d{0,14})\.\d+$/;
const SINCE_1970 = /^[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?$/;
const DURATION =
  /^(?:(?<days>-?\d{1,9}) days?,? \+?|(?<minus>-))?(?<hours>\d{1,6}):(?<minutes>[0-5]\d):(?<seconds>[0-5]\d(?:\.\d+)?)$/;
const ISO_DURATION =
  /^(?<minus>-)?P(?=.)(?:(?<days>\d{1,9})D)?(?:T(?=.)(?:(?<hours>\d{1,9})H)?(?:(?<minutes>\d{1,9})M)?(?:(?<seconds>\d{1,9}(?:\.\d+)?)S)?)?$/;
const ISO =
  /^(\d{4})-(\d\d)-(\d\d)(?:[Tt ]([01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?: ?(?:[Zz]|UTC|[+-]\d\d(?::?\d\d)?))?(?:\[.*\])?)?$/s;
const COMPACT =
  /^((?:19|20)\d\d)(\d\d)(\d\d)(?:T?([01]\d|2[0-3])[0-5]\d(?:[0-5]\d|60)?(?:Z|[+-]\d{4})?)?$/;
const SPELLED =
  /^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?(\d{1,4}|[a-z]{3,9})([-/. ])(\d\d?|[a-z]{3,9}),?\2(\d{1,4})(?:(?:,? +|[T:])(\d\d?):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?: ?([AP])M)? ?(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?(?: UTC)?(?:\[[\w/+-]+\])?(?: \([a-z ]+\))?)?$/i;
const AREAS =
  "Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US";
const REWRITES = [
  [/[ \xa0\u202f]{2,}|[\xa0\u202f]| at /gi, " "],
  [/^((?:[a-z]+,? ){0,2}\d\d?)(?:st|nd|rd|th)/i, "$1"],
  [/^(\w{3} \w{3}) (\d\d?) ([\d:]{8}(?: UTC| GMT| [+-]\d{4})?) (\d{4})/i, "$1 $2 $4 $3"],
  [/^(\d\d?)([a-z]{3})(\d{4}|\d\d:)/i, "$1 $2 $3"],
  [/^((?:19|20)\d{6})[T _](\d\d)(\d\d)(\d\d)/i, "$1 $2:$3:$4"],
  [/^((?:19|20)\d\d)(\d\d)(\d\d)[T ](\d\d?:)/i, "$1-$2-$3 $4"],
  [/( [+-]\d{4}) (?:[a-z]{3,5}|[+-]\d{2,4})$/i, "$1"],
  [new RegExp(` ((?:${AREAS})/[\\w/+-]+)$`, "i"), "[$1]"],
];

export const stripped = (text) => text.replace(OUTER_SPACES, "");
export const meansMissing = (text) => MISSING.has(stripped(text).toLowerCase());
export const hasFraction = (text) => FRACTION.test(stripped(text));

export function numberIn(given) {
  const text = stripped(given);
  const number = NUMBER.test(text) ? Number(text) : durationSeconds(text);
  return Math.abs(number) <= LARGEST_VALUE ? number : null;
}

export function durationSeconds(text) {
  const found = DURATION.exec(text) ?? ISO_DURATION.exec(text);
  if (!found) return null;
  const { minus, days = 0, hours = 0, minutes = 0, seconds = 0 } = found.groups;
  return (86400 * days + 3600 * hours + 60 * minutes + Number(seconds)) * (minus ? -1 : 1);
}

export const isoClock = (text) => clockBy(ISO, text);

// Reads any spelling or, if `plainly`, any but bare digits and dates such as 20-11-45.
// Read `plainly`, a date that may have its day or its month first has no weekday.
export function textClock(given, plainly = false) {
  const text = stripped(given);
  const compact = plainly && !text.includes("T") ? null : clockBy(COMPACT, text);
  const clock = isoClock(plainly ? given : text) ?? compact;
  if (clock) return clock;
  if (!plainly && SINCE_1970.test(text)) return epochClock(Number(text.replace(",", ".")), UNITS);
  const usual = REWRITES.reduce((done, rewrite) => done.replace(...rewrite), text);
  let [, first, mark, second, third, hour, half] = SPELLED.exec(usual) ?? [];
  if (!first || (mark === "." && !hour && first.length !== 4 && third.length !== 4)) return null;
  if (half && hour <= 12) hour = `${(hour % 12) + 12 * /p/i.test(half)}`;
  const isWord = (part) => /^[a-z]/i.test(part);
  if (isWord(first)) return clockOf(third, first, second, hour);
  if (first.length === 4) return clockOf(first, second, third, hour);
  const dayFirst = clockOf(third, second, first, hour);
  if (isWord(second) || mark === ".") return dayFirst;
  if (plainly && mark !== "/" && third.length !== 4) return null;
  const monthFirst = clockOf(third, first, second, hour);
  const ambiguous = dayFirst && monthFirst && Number(first) !== Number(second);
  if (!ambiguous) return dayFirst ?? monthFirst;
  return plainly ? { hour: dayFirst.hour } : null;
}

// Format 1 knows only seconds and milliseconds. The `newer` one also reads 20260302.
export function numberClock(number, newer) {
  if (!newer) return epochClock(Math.abs(number) < 1e11 ? number : number / 1000, [1], 3e11);
  return clockBy(COMPACT, `${number}`) ?? epochClock(number, UNITS);
}

function clockBy(pattern, text) {
  const found = pattern.exec(text);
  return found && clockOf(...found.slice(1));
}

function epochClock(number, units, most = 1e11) {
  const unit = units.find((one) => Math.abs(number) < most * one);
  const date = new Date(1000 * Math.floor(number / unit));
  return clockAt(date, date.getUTCHours());
}

function clockOf(year, month, day, hour) {
  if (![2, 4].includes(year.length) || day.length > 2 || hour > 23) return null;
  const named = MONTHS.split(" ").findIndex((name) => name.startsWith(month.toLowerCase()));
  const index = named >= 0 ? named : month.length <= 2 ? month - 1 : NaN;
  const date = new Date(0);
  date.setUTCFullYear(Number(year) + (year.length === 4 ? 0 : year >= 69 ? 1900 : 2000), index, day);
  const exists = date.getUTCMonth() === index && date.getUTCDate() === Number(day);
  return exists ? clockAt(date, hour && Number(hour)) : null;
}

function clockAt(date, hour) {
  const year = date.getUTCFullYear();
  return year >= 1 && year <= 9999 ? { hour, weekday: (date.getUTCDay() + 6) % 7 } : null;
}
