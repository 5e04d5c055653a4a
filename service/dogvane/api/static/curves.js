// One number's curve: the weight of each of its buckets, with their edges in the user's units.

import { $, html, rebuild, svg } from "./dom.js";
import { plain, quantity, signed } from "./format.js";

const [WIDTH, HEIGHT, LEFT, BELOW] = [320, 170, 48, 20];
const EDGE_LABELS = 4;
// Beside weights of length 1, a curve below this counts for little, and must look so.
const LEAST_SCALE = 0.01;

export class Curves {
  #chosen;

  constructor() {
    $("number").addEventListener("change", () => (this.#chosen = $("number").value));
  }

  reset() {
    this.#chosen = undefined;
  }

  // `curves` is by name. Until someone chooses, the one that bends most when first seen is shown.
  paint(curves = {}) {
    const names = Object.keys(curves);
    $("curves").hidden = !names.length;
    if (!names.length) return;
    if (!names.includes(this.#chosen)) {
      this.#chosen = names.reduce((a, b) => (reach(curves[b]) > reach(curves[a]) ? b : a));
    }
    rebuild($("number"), names, () =>
      names.map((value) => html("option", { value }, plain(value))),
    );
    if ($("number").value !== this.#chosen) $("number").value = this.#chosen;
    $("curve").setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT + BELOW}`);
    rebuild($("curve"), curves[this.#chosen], drawingOf);
    rebuild($("curve-name"), this.#chosen, (name) => [plain(name)]);
  }
}

const brief = (weight) => quantity(Number(weight.toPrecision(2)));
const reach = ({ weights }) => Math.max(0, ...weights.map(Math.abs));

// The buckets are drawn equally wide, as the edges crowd where the values do.
function drawingOf(curve) {
  const { edges, weights } = curve;
  const [most, step] = [Math.max(reach(curve), LEAST_SCALE), (WIDTH - LEFT) / weights.length];
  const y = (weight) => HEIGHT / 2 - (weight / most) * (HEIGHT / 2 - 6);
  const bars = weights.map((weight, at) =>
    svg(
      "rect",
      {
        class: weight < 0 ? "negative" : "",
        x: LEFT + at * step + 0.5,
        y: Math.min(y(weight), y(0)),
        width: step - 1,
        height: Math.abs(y(weight) - y(0)),
      },
      svg("title", {}, `${spanOf(edges[at - 1], edges[at])}: ${signed(weight)}`),
    ),
  );
  const every = Math.ceil(edges.length / EDGE_LABELS);
  const labels = edges.flatMap((edge, at) => {
    if (at % every !== Math.floor((every - 1) / 2)) return [];
    const x = LEFT + (at + 1) * step;
    const tick = svg("path", { d: `M${x} 0V${HEIGHT + 3}` });
    return [tick, svg("text", { x, y: HEIGHT + 14 }, quantity(edge))];
  });
  const scale = [most, 0, -most].map((weight) =>
    svg("text", { class: "scale", x: LEFT - 5, y: y(weight) + 3 }, brief(weight)),
  );
  return [svg("path", { d: `M${LEFT} ${y(0)}H${WIDTH}` }), ...labels, ...scale, ...bars];
}

function spanOf(low, high) {
  if (low === undefined) return high === undefined ? "any value" : `below ${quantity(high)}`;
  return high === undefined ? `from ${quantity(low)}` : `${quantity(low)} to ${quantity(high)}`;
}
