// A model's angles, errors, ranking and alarms by sample: the server's history joined with live states.

const MOST_POINTS = 4000;
const WHOLE_POINTS = 1000;
const MOST_ALARMS = 200;
const POOLED_POSITIVES = 100;

export class Timeline {
  points = [];
  alarms = [];
  // Rises with each change, so that a view can tell when it has nothing to draw.
  revision = 0;

  addState({ samples, angle, score_angle, error, metrics, drift }) {
    if (drift.last) this.addAlarms([drift.last]);
    if (!samples) return;
    if (this.points.at(-1)?.sample === samples) this.points.pop();
    const { rolling, majority, previous_label } = error;
    const errors = { error: rolling, majority, previous_label };
    this.#keep([{ sample: samples, angle, score_angle, ...errors, ...metrics }]);
  }

  addHistory({ points, alarms }) {
    this.addAlarms(alarms);
    const known = new Set(this.points.map((point) => point.sample));
    this.#keep(points.filter((point) => !known.has(point.sample)));
  }

  addAlarms(alarms) {
    const news = alarms.filter(({ number }) => !this.alarms.some((one) => one.number === number));
    if (!news.length) return;
    this.alarms = [...this.alarms, ...news].sort((a, b) => a.number - b.number).slice(-MOST_ALARMS);
    this.revision++;
  }

  // At most about `most` points that cover the last `span` samples.
  last(span, most, prepare = (points) => points) {
    const start = (this.points.at(-1)?.sample ?? 0) - span;
    const first = this.points.findLastIndex((point) => point.sample <= start);
    return thinned(prepare(this.points).slice(Math.max(first, 0)), most);
  }

  #keep(points) {
    this.points.push(...points);
    this.points.sort((a, b) => a.sample - b.sample);
    if (this.points.length > MOST_POINTS) {
      const newest = this.points.splice(-WHOLE_POINTS);
      this.points = [...thinned(this.points, WHOLE_POINTS), ...newest];
    }
    this.revision++;
  }
}

// Precision, recall and the share flagged, each pooled over the last hundred or so positives.
// One window has so few of a rare class that its own figures leap between 0 and 100%.
export function pooled(points) {
  let [last, caught, chosen, positives, rows] = [0, 0, 0, 0, 0];
  return points.map((point) => {
    const { sample, flagged, precision, recall, majority, base_rate } = point;
    if (flagged == null) return point;
    const gap = sample - last;
    const kept = Math.exp((-gap * (base_rate ?? 0)) / POOLED_POSITIVES);
    const hits = flagged * (precision ?? 0);
    last = sample;
    rows = kept * rows + gap;
    chosen = kept * chosen + gap * flagged;
    caught = kept * caught + gap * hits;
    // Guessing the majority class misses exactly the positives.
    positives = kept * positives + gap * (recall ? hits / recall : recall === 0 ? majority : 0);
    return {
      ...point,
      flagged: chosen / rows,
      precision: chosen ? caught / chosen : null,
      recall: positives ? caught / positives : null,
    };
  });
}

// One point of each stride, with the oldest and the newest. A stride that is a power of two picks
// the same points from one frame to the next, so the line does not shimmer. A wide model's angle
// is measured at few points, so those come first.
function thinned(points, most) {
  if (points.length <= 2) return points;
  const stride = 2 ** Math.ceil(Math.log2((points.at(-1).sample - points[0].sample) / most));
  const chosen = new Map();
  for (const point of points) {
    const cell = Math.floor(point.sample / stride);
    const before = chosen.get(cell);
    if (!before || (before.angle === null && point.angle !== null)) chosen.set(cell, point);
  }
  return [...new Set([points[0], ...chosen.values(), points.at(-1)])];
}
