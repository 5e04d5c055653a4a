// The dial. The needle is an angle now. Its trail runs inwards, so the radius is time.

import { $, rebuild, svg, write } from "./dom.js";
import { count, degrees, minus, plain, toDegrees } from "./format.js";
import { isSigned, leadingClass } from "./status.js";

const RIM = 100;
const HUB = 31;
const TRAIL_START = HUB + 3;
const TRAIL_END = RIM - 12;
const TRAIL_WINDOWS = 20;
// A fast model learns many windows between two states.
const LEAST_TRAIL_POINTS = 40;
const SHADES = 12;
const SCORE_NOTE =
  "The score angle. At 0°, recent samples are scored as the reference scores them.";
const RENEWAL_NOTE = " While a model is young, the reference is renewed.";

const at = (radians, radius) => [radius * Math.cos(radians), -radius * Math.sin(radians)];
const xy = (radians, radius) => at(radians, radius).map((value) => value.toFixed(2));
const shortest = (radians) => Math.atan2(Math.sin(radians), Math.cos(radians));

export class Dial {
  #face = svg("g");
  #shades = Array.from({ length: SHADES }, (_, index) =>
    svg("path", { class: "trail", opacity: 0.3 + (0.7 * index) / (SHADES - 1) }),
  );
  #classes = svg("g");
  #alarms = svg("g");
  #needle = svg(
    "g",
    { class: "needle" },
    svg("path", { d: `M${HUB - 2} -1.4L${RIM - 2} -0.4V0.4L${HUB - 2} 1.4Z` }),
    svg("circle", { cx: RIM, r: 4 }),
  );
  #reading = svg("text", { id: "angle", class: "reading" });
  #heading = 0;
  #drawn = {};

  constructor() {
    const hub = svg("circle", { class: "hub", r: HUB });
    $("dial").append(
      this.#face,
      ...this.#shades,
      this.#classes,
      this.#needle,
      this.#alarms,
      hub,
      this.#reading,
    );
  }

  paint(state, timeline) {
    const drawn = this.#drawn;
    if (drawn.timeline === timeline && drawn.state === state) {
      if (drawn.revision === timeline.revision) return;
    }
    this.#drawn = { state, timeline, revision: timeline.revision };
    // The weights' own angle tells all only in a plane. Elsewhere rare weights make it wander.
    const whole = isSigned(state);
    const key = whole || state.score_angle == null ? "angle" : "score_angle";
    const { [key]: angle, rotation } = state;
    $("dial").setAttribute("viewBox", `-136 -124 272 ${whole ? 248 : 124 + HUB + 4}`);
    $("dial").ariaLabel = angle === null ? "Not yet measured" : `The angle is ${degrees(angle)}`;
    rebuild(this.#face, whole, faceOf);
    write(this.#reading, degrees(angle, 0));
    write(
      $("rotation"),
      rotation === null ? "" : `weights turned ${degrees(rotation)} in a window`,
    );

    // By the short way round, so that the needle does not spin when the angle passes 180°.
    this.#heading += shortest((angle ?? this.#heading) - this.#heading);
    this.#needle.style.transform = `rotate(${-toDegrees(this.#heading)}deg)`;
    this.#needle.style.visibility = angle === null ? "hidden" : "";

    const end = timeline.points.at(-1)?.sample ?? 0;
    const sparse = end - (timeline.points.at(-LEAST_TRAIL_POINTS)?.sample ?? 0);
    const span = Math.min(end, Math.max(TRAIL_WINDOWS * state.settings.window, sparse));
    const ageOf = (sample) => Math.min(1, (end - sample) / span);
    const points = timeline
      .last(span, 120)
      .map((point) => ({ sample: point.sample, angle: point[key] }))
      .filter((point) => point.angle != null);
    this.#paintTrail(points, ageOf);
    const leader = leadingClass(state);
    const others = Object.entries(state.classes ?? {}).filter(([name]) => name !== leader);
    this.#classes.replaceChildren(...(key === "angle" ? others : []).flatMap(classMark));
    this.#alarms.replaceChildren(
      ...timeline.alarms.flatMap(({ sample }) => {
        const point = ageOf(sample) < 1 && points.find((one) => one.sample >= sample);
        if (!point) return [];
        const [cx, cy] = xy(point.angle, radiusOf(ageOf(point.sample)));
        return [svg("circle", { class: "turn", cx, cy, r: 3.5 })];
      }),
    );
    const renewal = state.settings.reference ? "" : RENEWAL_NOTE;
    const meaning = key === "angle" ? noteOf(state, leader) : SCORE_NOTE + renewal;
    const samples = count(Number(span.toPrecision(2)));
    const trail = angle !== null && span > 1 ? `\nThe trail runs back ${samples} samples.` : "";
    write($("dial-note"), meaning + trail);
  }

  #paintTrail(points, ageOf) {
    const paths = this.#shades.map(() => "");
    for (let index = 1; index < points.length; index++) {
      const [from, to] = [points[index - 1], points[index]];
      const [inner, outer] = [radiusOf(ageOf(from.sample)), radiusOf(ageOf(to.sample))];
      const turn = shortest(to.angle - from.angle);
      // In short steps, so that a wide turn is an arc and does not cut across the hub.
      const steps = Math.ceil(Math.abs(turn) / 0.08) || 1;
      const places = Array.from({ length: steps + 1 }, (_, step) =>
        xy(from.angle + (turn * step) / steps, inner + ((outer - inner) * step) / steps),
      );
      paths[Math.round((1 - ageOf(to.sample)) * (SHADES - 1))] += `M${places.join("L")}`;
    }
    this.#shades.forEach((shade, index) => shade.setAttribute("d", paths[index]));
  }
}

const radiusOf = (age) => TRAIL_END - age * (TRAIL_END - TRAIL_START);

function faceOf(whole) {
  const disc = (radius) =>
    `M${radius} 0A${radius} ${radius} 0 0 0 ${-radius} 0` +
    (whole ? `A${radius} ${radius} 0 0 0 ${radius} 0Z` : "Z");
  const parts = [
    svg("path", { class: "face", d: disc(RIM) }),
    svg("path", { class: "ring", d: disc((RIM + HUB) / 2) }),
    svg("path", { class: "reference", d: `M${HUB} 0H${RIM}` }),
  ];
  for (let degree = whole ? -175 : 0; degree <= 180; degree += 5) {
    const radians = (degree * Math.PI) / 180;
    const major = degree % 45 === 0;
    const d = `M${xy(radians, RIM)}L${xy(radians, RIM - (major ? 8 : degree % 15 ? 3 : 5))}`;
    parts.push(svg("path", { class: major ? "tick major" : "tick", d }));
    if (!major) continue;
    const [x, y] = at(radians, RIM + 13);
    parts.push(svg("text", { x: x * 1.05, y }, `${minus(degree)}°`));
  }
  return parts;
}

function classMark([name, { angle }]) {
  if (angle === null) return [];
  const [cx, cy] = xy(angle, RIM);
  const title = svg("title", {}, `${plain(name)}: ${degrees(angle)}`);
  return [svg("circle", { class: "other", cx, cy, r: 2.6 }, title)];
}

function noteOf(state, leader) {
  const { angle, weights, feature_names: names } = state;
  if (angle === null) return "Not yet measured: there is no reference to measure from.";
  const fromAxis =
    names.length === 2 && Math.abs(shortest(Math.atan2(weights[1], weights[0]) - angle)) < 1e-6;
  const origin = fromAxis
    ? `0° points along ${plain(names[0])} and 90° along ${plain(names[1])}.`
    : "The weights' angle. 0° is the reference direction.";
  const classes = leader ? ` The needle is class “${plain(leader)}”; dots are the others.` : "";
  return origin + classes;
}
