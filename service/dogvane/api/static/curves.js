// One number's whole effect on the score, against its value in the user's units.

import { $, html, rebuild, svg, write } from "./dom.js";
import { isDerived } from "./features.js";
import { plain, quantity, signed } from "./format.js";

const [WIDTH, HEIGHT, LEFT, BELOW] = [320, 170, 40, 20];
const CHARACTER_WIDTH = 6;
// An effect below this, in log-odds, counts for little, and must look so.
const LEAST_SCALE = 0.25;
// If the middle half of the corners takes less of an even axis than this, the tails are shortened.
const LEAST_MIDDLE = 0.15;

export class Curves {
  #chosen;

  constructor() {
    $("number").addEventListener("change", () => (this.#chosen = $("number").value));
  }

  reset() {
    this.#chosen = undefined;
  }

  // `curves` is by name. Until someone chooses, the one that does most when first seen is shown.
  paint(curves = {}, settings, favoured) {
    const names = Object.keys(curves);
    $("curves").hidden = !names.length;
    if (!names.length) return;
    if (!names.includes(this.#chosen)) {
      const sent = names.filter((name) => !isDerived(name, settings));
      this.#chosen = (sent.length ? sent : names).reduce((a, b) =>
        reach(curves[b]) > reach(curves[a]) ? b : a,
      );
    }
    rebuild($("number"), names, () =>
      names.map((value) => html("option", { value }, plain(value))),
    );
    if ($("number").value !== this.#chosen) $("number").value = this.#chosen;
    const curve = curves[this.#chosen];
    $("curve").setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT + BELOW}`);
    rebuild($("curve"), curve, drawingOf);
    const notes = [
      `The whole effect of “${plain(this.#chosen)}” on the log-odds of ${favoured}, with all else as usual.`,
      settings.rule === "forest" && "The forest's trees are left out.",
      isDerived(this.#chosen, settings) && "It is derived, so its scale is the model's own.",
      axisOf(curve.values).shortened && "The axis is shortened towards its ends.",
      Object.keys(curve.codes).length && "Dots are values with an effect of their own.",
    ];
    write($("curve-note"), notes.filter(Boolean).join(" "));
  }
}

const reach = ({ effects }) => Math.max(...effects) - Math.min(...effects);

function axisOf(values) {
  const [low, first, middle, third, high] = [0, 0.25, 0.5, 0.75, 1].map(
    (share) => values[Math.round(share * (values.length - 1))],
  );
  const shortened = third > first && third - first < LEAST_MIDDLE * (high - low);
  const warp = (value) =>
    shortened ? Math.asinh((4 * (value - middle)) / (third - first)) : value;
  const x = (value) =>
    LEFT + ((WIDTH - LEFT) * (warp(value) - warp(low))) / (warp(high) - warp(low));
  return { x, shortened };
}

function effectAt({ values, effects }, value) {
  const at = values.findLastIndex((one) => one <= value);
  if (at === values.length - 1) return effects[at];
  const share = (value - values[at]) / (values[at + 1] - values[at]);
  return effects[at] + share * (effects[at + 1] - effects[at]);
}

function drawingOf(curve) {
  const { values, effects } = curve;
  const codes = Object.entries(curve.codes)
    .map(([code, extra]) => [Number(code), extra])
    .filter(([value]) => values[0] <= value && value <= values.at(-1))
    .map(([value, extra]) => [value, effectAt(curve, value) + extra]);
  const all = [...effects, ...codes.map(([, effect]) => effect)];
  const [least, most] = [Math.min(-LEAST_SCALE, ...all), Math.max(LEAST_SCALE, ...all)];
  const y = (effect) => 6 + ((HEIGHT - 12) * (most - effect)) / (most - least);
  const [{ x }, exact] = [axisOf(values), formatterOf(values)];

  const stretches = values.slice(1).map((value, at) => {
    const span =
      value === values[at] ? `At ${exact(value)}` : `${exact(values[at])} to ${exact(value)}`;
    const title = svg(
      "title",
      {},
      `${span}: ${signed(effects[at], 2)} to ${signed(effects[at + 1], 2)}`,
    );
    const d = `M${x(values[at])} ${y(effects[at])}L${x(value)} ${y(effects[at + 1])}`;
    return svg("path", { class: "effect", d }, title);
  });
  const dots = codes.map(([value, effect]) =>
    svg(
      "circle",
      { cx: x(value), cy: y(effect), r: 2.5 },
      svg("title", {}, `${value}: ${signed(effect, 2)}`),
    ),
  );
  const levels = [most, least].filter((effect) => Math.abs(y(effect) - y(0)) > 11);
  const scale = [0, ...levels].map((effect) =>
    svg(
      "text",
      { class: "scale", x: LEFT - 5, y: y(effect) + 3 },
      effect ? signed(effect, Math.abs(effect) < 1 ? 2 : 1) : "0",
    ),
  );
  const zero = svg("path", { class: "zero", d: `M${LEFT} ${y(0)}H${WIDTH}` });
  return [...ticksOf(curve, x, exact), zero, ...scale, ...stretches, ...dots];
}

// With digits enough to tell the values apart, as years or postcodes need.
function formatterOf(values) {
  const [low, high] = [values[0], values.at(-1)];
  const more = Math.floor(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low)));
  if (more < 1) return quantity;
  const format = new Intl.NumberFormat("en", { maximumSignificantDigits: Math.min(3 + more, 15) });
  return (value) => format.format(value).replace("-", "−");
}

// The largest step is labelled first, then the ends, then other steps where there is room.
function ticksOf({ values, effects }, x, exact) {
  const height = (at) => Math.abs(effects[at + 1] - effects[at]);
  const steps = [...values.keys()].filter((at) => values[at] === values[at + 1]);
  steps.sort((a, b) => height(b) - height(a));
  const taken = [];
  return [...steps.slice(0, 1), 0, values.length - 1, ...steps.slice(1)].flatMap((at) => {
    const text = exact(values[at]);
    const half = (text.length * CHARACTER_WIDTH) / 2;
    const centre = Math.min(Math.max(x(values[at]), half), WIDTH - half);
    if (taken.some((one) => Math.abs(one.centre - centre) < one.half + half + 14)) return [];
    taken.push({ centre, half });
    const tick = svg("path", { d: `M${x(values[at])} 0V${HEIGHT + 3}` });
    return [tick, svg("text", { class: "edge", x: centre, y: HEIGHT + 14 }, text)];
  });
}
