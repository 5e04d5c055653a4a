// The ranking, the angles and the errors by sample, with a line at each drift alarm.

import { $, html, write } from "./dom.js";
import { count, degrees, minus, percent, toDegrees } from "./format.js";
import { pooled } from "./timeline.js";

const MOST_POINTS = 500;
const FONT = "Inter, system-ui, sans-serif";
const BADGE_RADIUS = 8;
const MEASURED = { paths: measuredLine, cap: "round" };

const PERCENTAGES = {
  scaled: (rate) => 100 * rate,
  shown: percent,
  unit: "%",
  steps: [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 25, 50],
};

// The first chart of a card `leads`: it has the alarms' numbers, and says where the cursor is.
const RANKING = {
  ...PERCENTAGES,
  leads: true,
  label: "Average precision and base rate by sample",
  series: [
    { key: "average_precision", label: "Average precision", colour: "accent", filled: true },
    { key: "base_rate", label: "Base rate", colour: "baseline", line: "dashed" },
  ],
};
const DECISIONS = {
  ...PERCENTAGES,
  label: "Precision and recall by sample",
  series: [
    { key: "precision", label: "Precision, smoothed", colour: "error", line: "thin" },
    { key: "recall", label: "Recall, smoothed", colour: "negative", line: "thin" },
  ],
};
const FLAGGED = {
  ...PERCENTAGES,
  label: "Share flagged by sample",
  series: [{ key: "flagged", label: "Flagged, smoothed", colour: "ink", line: "thin" }],
};
const ANGLE = {
  leads: true,
  label: "Score angle and weights' angle by sample",
  series: [
    { key: "score_angle", label: "Score angle", colour: "accent", drawing: MEASURED },
    { key: "angle", label: "Weights' angle", colour: "negative", drawing: MEASURED },
  ],
  scaled: toDegrees,
  shown: degrees,
  unit: "°",
  steps: [1, 2, 5, 15, 30, 45, 90, 180],
};
const ERROR = {
  ...PERCENTAGES,
  label: "Rolling error and baselines by sample",
  series: [
    { key: "error", label: "Rolling error", colour: "error", filled: true },
    { key: "majority", label: "Majority class", colour: "baseline", line: "dashed" },
    { key: "previous_label", label: "Previous label", colour: "baseline", line: "dotted" },
  ],
};
const DASHES = { dashed: [5, 4], dotted: [1.5, 3] };

const axisNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 3 });
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export class Charts {
  #cards = [
    new Card(
      $("ranking-span"),
      [
        new Chart($("ranking-chart"), RANKING),
        new Chart($("decisions-chart"), DECISIONS),
        new Chart($("flagged-chart"), FLAGGED),
      ],
      pooled,
    ),
    new Card($("span"), [new Chart($("angle-chart"), ANGLE), new Chart($("error-chart"), ERROR)]),
  ];

  paint(timeline) {
    for (const card of this.#cards) card.paint(timeline);
  }
}

// Charts that share a menu of how many samples to show.
class Card {
  #menu;
  #charts;
  #prepare;
  #drawn = {};

  constructor(menu, charts, prepare) {
    [this.#menu, this.#charts, this.#prepare] = [menu, charts, prepare];
    const option = (value) => html("option", { value }, `Last ${count(value)}`);
    menu.append(html("option", { value: Infinity }, "All samples"), ...[1e6, 1e5, 1e4].map(option));
  }

  paint(timeline) {
    if (this.#menu.closest(".card").hidden) return;
    const span = Number(this.#menu.value);
    const drawn = { timeline, revision: timeline.revision, span };
    if (Object.keys(drawn).every((key) => drawn[key] === this.#drawn[key])) return;
    this.#drawn = drawn;
    const points = timeline.last(span, MOST_POINTS, this.#prepare);
    const end = points.at(-1)?.sample ?? 10;
    const range = [Math.max(0, end - span), end];
    for (const chart of this.#charts) chart.show(points, range, timeline.alarms);
  }
}

// A line that breaks where nothing was measured, so that a lone measurement is a dot; and where
// the angle wraps round, or a few degrees would cross the whole chart.
function measuredLine(plot, series) {
  const [samples, angles] = [plot.data[0], plot.data[series]];
  const joined = (a, b) => a != null && b != null && Math.abs(a - b) <= 180;
  const stroke = new Path2D();
  angles.forEach((angle, index) => {
    if (angle === null) return;
    const [x, y] = [plot.valToPos(samples[index], "x", true), plot.valToPos(angle, "y", true)];
    if (joined(angles[index - 1], angle)) return stroke.lineTo(x, y);
    stroke.moveTo(x, y);
    if (!joined(angle, angles[index + 1])) stroke.arc(x, y, 0.8 * devicePixelRatio, 0, 2 * Math.PI);
  });
  return { stroke };
}

class Chart {
  #kind;
  #plot;
  #values;
  #place = html("span", { class: "place" });
  #points = [];
  #range = [0, 10];
  #alarms = [];

  constructor(element, kind) {
    this.#kind = kind;
    this.#values = kind.series.map(() => html("b"));
    const keys = kind.series.map(({ label, colour, line = "" }, index) =>
      html("span", {}, html("i", { class: `${colour} ${line}` }), label, this.#values[index]),
    );
    const label = `${kind.label}. The arrow keys move through it.`;
    const canvas = html("div", { class: "plot", tabindex: 0, role: "group", "aria-label": label });
    const legend = html("p", { class: "legend" }, ...keys, this.#place);
    element.append(legend, canvas);
    this.#plot = new uPlot(this.#options(), this.#data(), canvas);

    new ResizeObserver(([{ contentRect }]) => {
      const { width, height } = contentRect;
      if (width) this.#plot.setSize({ width, height });
    }).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
      this.#plot.redraw(),
    );
    canvas.addEventListener("keydown", (event) => this.#step(event));
    canvas.addEventListener("blur", () =>
      this.#plot.setCursor({ left: -10, top: -10 }, true, true),
    );
  }

  show(points, range, alarms) {
    [this.#points, this.#range, this.#alarms] = [points, range, alarms];
    this.#plot.setData(this.#data());
    this.#paintLegend();
  }

  #data() {
    const { series, scaled } = this.#kind;
    const column = ({ key }) => this.#points.map((p) => (p[key] == null ? null : scaled(p[key])));
    return [this.#points.map((point) => point.sample), ...series.map(column)];
  }

  #options() {
    const { series, steps, unit } = this.#kind;
    const axis = { font: `11px ${FONT}`, stroke: () => colour("muted"), ticks: { show: false } };
    return {
      width: 300,
      height: 150,
      padding: [this.#kind.leads ? 2 * BADGE_RADIUS + 4 : 12, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "history" }, points: { show: false } },
      scales: {
        x: { time: false, range: () => this.#range },
        y: { range: (_, least, most) => roundRange(least, most, steps) },
      },
      axes: [
        {
          ...axis,
          size: 24,
          gap: 6,
          space: 80,
          incrs: Array.from({ length: 45 }, (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3)),
          grid: { show: false },
          values: (_, splits) => splits.map(axisNumber.format),
        },
        {
          ...axis,
          size: 44,
          space: 24,
          incrs: steps,
          grid: { width: 1, stroke: () => colour("line") },
          values: (_, splits) => splits.map((value) => minus(value) + unit),
        },
      ],
      series: [
        {},
        ...series.map((one) => ({
          stroke: () => colour(one.colour),
          fill: one.filled ? () => `${colour(one.colour)}14` : undefined,
          ...one.drawing,
          width: one.line ? 1.25 : 1.6,
          dash: DASHES[one.line]?.map((length) => length * devicePixelRatio),
          points: { show: () => this.#points.length < 3, fill: () => colour(one.colour) },
        })),
      ],
      hooks: { draw: [(plot) => this.#drawAlarms(plot)], setCursor: [() => this.#paintLegend()] },
    };
  }

  // The values under the cursor, or else the newest.
  #paintLegend() {
    const pointed = this.#points[this.#plot?.cursor.idx];
    const point = pointed ?? this.#points.at(-1);
    const { series, shown } = this.#kind;
    series.forEach(({ key }, index) => write(this.#values[index], shown(point?.[key])));
    write(this.#place, pointed && this.#kind.leads ? `at sample ${count(pointed.sample)}` : "");
  }

  #step(event) {
    const last = this.#points.length - 1;
    const now = this.#plot.cursor.idx ?? last;
    const stride = Math.ceil(last / 50);
    const to = { ArrowLeft: now - stride, ArrowRight: now + stride, Home: 0, End: last }[event.key];
    if (to === undefined || last < 0) return;
    event.preventDefault();
    const { sample } = this.#points[Math.max(0, Math.min(to, last))];
    const left = Math.max(0, this.#plot.valToPos(sample, "x"));
    this.#plot.setCursor({ left, top: 1 }, true, true);
  }

  #drawAlarms(plot) {
    const { ctx, bbox } = plot;
    const radius = BADGE_RADIUS * devicePixelRatio;
    const [start, end] = this.#range;
    const [ink, paper] = [colour("alarm"), colour("card")];
    let freeBelow = Infinity;
    ctx.save();
    ctx.font = `600 ${10 * devicePixelRatio}px ${FONT}`;
    Object.assign(ctx, { textAlign: "center", textBaseline: "middle", strokeStyle: ink });
    ctx.lineWidth = devicePixelRatio;
    ctx.setLineDash([]);
    // Newest first, since it is the older ones that go without a number where they crowd.
    for (const { sample, number } of this.#alarms.toReversed()) {
      if (sample < start || sample > end) continue;
      const x = plot.valToPos(sample, "x", true);
      ctx.beginPath();
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
      ctx.stroke();
      const half = Math.max(radius, ctx.measureText(number).width / 2 + radius / 2);
      if (!this.#kind.leads || x + half > freeBelow) continue;
      freeBelow = x - half;
      ctx.beginPath();
      ctx.roundRect(x - half, bbox.top - 2 * radius, 2 * half, 2 * radius, radius);
      ctx.fillStyle = ink;
      ctx.fill();
      ctx.fillStyle = paper;
      ctx.fillText(number, x, bbox.top - radius + devicePixelRatio / 2);
    }
    ctx.restore();
  }
}

// Whole steps that include zero, so that the axis seldom moves.
function roundRange(least, most, steps) {
  const [low, high] = [Math.min(least ?? 0, 0), Math.max(most ?? 10, 0)];
  const step = steps.find((size) => (high - low) / size <= 7) ?? steps.at(-1);
  const top = Math.ceil(high / step) * step;
  const bottom = Math.floor(low / step) * step;
  return [bottom, top > bottom ? top : steps[3]];
}
