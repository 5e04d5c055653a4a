// Keeps what is known of one model up to date. It draws nothing.

import { client } from "./server.js";
import { Timeline } from "./timeline.js";

const RATE_MS = 5000;
const QUIET_MS = 1000;
// A warning that comes and goes with each state would shake the whole page.
const WARNING_MS = 4000;

export class Follower {
  state = null;
  timeline = new Timeline();
  rejections = [];
  // Why it cannot be followed: the {code, message} of the server's refusal.
  absent = null;
  // Whether the state is of another generation than the first one seen.
  renewed = false;

  #onFirstState;
  #running = null;
  #counts = [];
  #heardAt = 0;
  #warnings = { sentences: [], at: 0 };
  #rejectionsRead = null;
  #historyDue = true;
  #refreshing = false;

  constructor(name, onFirstState) {
    this.name = name;
    this.#onFirstState = onFirstState;
  }

  resume() {
    if (!this.#running) this.restart();
  }

  restart() {
    this.pause();
    this.#running = new AbortController();
    this.#follow(this.#running.signal);
  }

  pause() {
    this.#running?.abort();
    this.#running = null;
  }

  // Samples a second, by this page's clock, or null until there is time enough to tell.
  get throughput() {
    const counts = this.#counts;
    const now = performance.now();
    while (counts.length > 1 && counts[1].at < now - RATE_MS) counts.shift();
    if (!counts.length || now - counts[0].at < QUIET_MS) return null;
    const [first, last] = [counts[0], counts.at(-1)];
    // A steady stream is timed from one state to another, so that the figure does not flicker.
    const steady = now - last.at < QUIET_MS / 2 && now - first.at < RATE_MS + QUIET_MS;
    const ms = steady ? last.at - first.at : Math.min(now - first.at, RATE_MS);
    return (1000 * (last.samples - first.samples)) / ms;
  }

  get warnings() {
    const { sentences, at } = this.#warnings;
    return this.state?.warnings.length || performance.now() - at < WARNING_MS ? sentences : [];
  }

  // Fetches what events do not bring. Whatever fails is still due at the next call.
  async refresh() {
    if (this.#refreshing || !this.#running || !this.state || this.absent) return;
    this.#refreshing = true;
    const { signal } = this.#running;
    const jobs = [
      this.#readHistory(signal),
      this.#readRejections(signal),
      this.#readQueues(signal),
    ];
    await Promise.allSettled(jobs);
    this.#refreshing = false;
  }

  async #follow(signal) {
    const interrupted = (error) => {
      if (error?.status === 429) this.absent = { code: error.code, message: error.message };
      this.#counts = [];
      this.#historyDue = true;
    };
    interrupted();
    try {
      const events = client.subscribe(this.name, { signal, onRetry: interrupted });
      for await (const { type, data } of events) {
        if (type === "state") this.#take(data);
        if (type === "drift") this.timeline.addAlarms([data]);
        if (type === "deleted") this.absent = { code: "not_found" };
      }
    } catch (error) {
      if (!signal.aborted) this.absent = { code: error.code, message: error.message };
    }
  }

  #take(state) {
    const before = this.state;
    const fresh = state.generation !== before?.generation || state.samples < before.samples;
    if (fresh) {
      this.renewed = before !== null;
      this.timeline = new Timeline();
      this.rejections = [];
      this.#rejectionsRead = null;
      this.#counts = [];
      this.#warnings = { sentences: [], at: 0 };
    }
    // After a leap, the server's record has points that no event brought.
    this.#historyDue ||= fresh || state.samples - before.samples > state.samples / 100;
    this.state = state;
    this.absent = null;
    this.#heardAt = performance.now();
    this.#counts.push({ at: this.#heardAt, samples: state.samples });
    if (state.warnings.length) this.#warnings = { sentences: state.warnings, at: this.#heardAt };
    this.timeline.addState(state);
    if (fresh) this.refresh().then(this.#onFirstState);
  }

  async #readHistory(signal) {
    if (!this.#historyDue || this.state.problem) return;
    const { timeline } = this;
    this.#historyDue = false;
    try {
      timeline.addHistory(await client.history(this.name, { signal }));
    } catch {
      this.#historyDue = true;
    }
  }

  async #readRejections(signal) {
    const { rejected, generation } = this.state;
    if (rejected === this.#rejectionsRead) return;
    const rejections = await client.rejected(this.name, { signal });
    if (generation !== this.state.generation) return;
    this.rejections = rejections;
    this.#rejectionsRead = rejected;
  }

  // A stalled model sends no events, and that is when its backlog matters.
  async #readQueues(signal) {
    if (performance.now() - this.#heardAt < QUIET_MS) return;
    const before = this.state;
    const { backlog, pending } = await client.state(this.name, { signal });
    if (this.state === before) this.state = { ...before, backlog, pending };
  }
}
