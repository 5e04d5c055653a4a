// Keeps what is known of one model up to date. It draws nothing.
//
// It asks, and does not subscribe: a browser has six connections to a server for all its windows,
// so a stream for each would leave none for the seventh.

import { isModelName } from "./list.js";
import { client, repeat } from "./server.js";
import { Timeline } from "./timeline.js";

const BUSY_SECONDS = 0.25;
const QUIET_SECONDS = 1;
const INPUTS_SECONDS = 2;
const CURVES_SECONDS = 3;
// A reply that is slow to make is asked for less often: so many times as long as it took.
const REST = 4;
// But a server that hung for a moment must not leave the page standing still for long.
const LONGEST_REST_SECONDS = 5;
const RATE_MS = 5000;
const QUIET_MS = 1000;
// A warning that comes and goes with each state would shake the whole page.
const WARNING_MS = 4000;
const NO_SUCH_NAME = "there is no model of this name, and none can have it";

export class Follower {
  state = null;
  timeline = new Timeline();
  rejections = [];
  inputs = null;
  // The reply of /weights, for its curves.
  weights = null;
  // Why it cannot be followed: the {code, message} of the server's refusal.
  absent = null;
  // Whether the state is of another generation than the first one seen.
  renewed = false;

  #onFirstState;
  #running = null;
  #counts = [];
  #changedAt = 0;
  #warnings = { sentences: [], at: 0 };
  #rejectionsRead = null;
  #historyDue = true;

  constructor(name, onFirstState) {
    this.name = name;
    this.#onFirstState = onFirstState;
  }

  resume() {
    if (!isModelName(this.name)) this.absent = { code: "invalid_name", message: NO_SUCH_NAME };
    else if (!this.#running) this.restart();
  }

  restart() {
    this.pause();
    const { signal } = (this.#running = new AbortController());
    this.#counts = [];
    // Whatever fails is still due at the next turn.
    const poll = (read, seconds) =>
      repeat(signal, async () => {
        const began = performance.now();
        const asked = await read.call(this, signal).catch(() => true);
        const rest = Math.min((REST * (performance.now() - began)) / 1000, LONGEST_REST_SECONDS);
        return asked ? Math.max(seconds(), rest) : 0.1;
      });
    const busy = () => performance.now() - this.#changedAt < RATE_MS;
    poll(this.#readState, () => (busy() ? BUSY_SECONDS : QUIET_SECONDS));
    poll(this.#readHistory, () => QUIET_SECONDS);
    poll(this.#readRejections, () => QUIET_SECONDS);
    poll(this.#readInputs, () => INPUTS_SECONDS);
    poll(this.#readCurves, () => CURVES_SECONDS);
  }

  pause() {
    this.#running?.abort();
    this.#running = null;
  }

  // Samples a second, by this page's clock, or null until there is time enough to tell.
  get throughput() {
    const [first, last] = [this.#counts[0], this.#counts.at(-1)];
    if (!first || last.at - first.at < QUIET_MS) return null;
    return (1000 * (last.samples - first.samples)) / (last.at - first.at);
  }

  get warnings() {
    const { sentences, at } = this.#warnings;
    return this.state?.warnings.length || performance.now() - at < WARNING_MS ? sentences : [];
  }

  get #learning() {
    return Boolean(this.state && !this.absent && !this.state.problem);
  }

  // Each reader gives whether it had anything to ask.
  async #readState(signal) {
    try {
      this.#take(await client.state(this.name, { signal }));
    } catch (error) {
      this.#counts = [];
      if (signal.aborted || !(error.status >= 400 && error.status < 500)) return true;
      // It stays so until the list of models has this one again.
      this.absent = { code: error.code, message: error.message };
      this.#running.abort();
    }
    return true;
  }

  #take(state) {
    const [before, now] = [this.state, performance.now()];
    const fresh = state.generation !== before?.generation;
    // Behind a load balancer, one replica may be a moment behind the last.
    if (!fresh && state.version < before.version) return;
    if (fresh) {
      this.renewed = before !== null;
      this.timeline = new Timeline();
      this.rejections = [];
      this.inputs = this.weights = this.#rejectionsRead = null;
      this.#counts = [];
      this.#warnings = { sentences: [], at: 0 };
    }
    // After a leap, the server's record has points and alarms that no state brought.
    this.#historyDue ||=
      fresh ||
      state.samples - before.samples > state.samples / 100 ||
      state.drift.alarms > before.drift.alarms;
    this.state = state;
    this.absent = null;
    this.#counts.push({ at: now, samples: state.samples });
    while (this.#counts[1]?.at < now - RATE_MS) this.#counts.shift();
    // Input alarms have notices of their own.
    const sentences = state.warnings.filter((_, at) => state.warning_codes[at] !== "input_alarm");
    if (state.warnings.length) this.#warnings = { sentences, at: now };
    if (fresh || state.version > before.version) {
      this.#changedAt = now;
      this.timeline.addState(state);
    }
    if (fresh) this.#onFirstState();
  }

  async #readHistory(signal) {
    if (!this.#learning || !this.#historyDue) return false;
    const { timeline } = this;
    this.#historyDue = false;
    try {
      timeline.addHistory(await client.history(this.name, { signal }));
    } catch {
      this.#historyDue = true;
    }
    return true;
  }

  async #readRejections(signal) {
    if (!this.state || this.state.rejected === this.#rejectionsRead) return false;
    const { rejected, generation } = this.state;
    // Null stands for entries that this token may not see.
    const forbidden = (error) => (error.status === 403 ? null : Promise.reject(error));
    const rejections = rejected
      ? await client.rejected(this.name, { signal }).catch(forbidden)
      : [];
    if (generation === this.state.generation) {
      [this.rejections, this.#rejectionsRead] = [rejections, rejected];
    }
    return true;
  }

  async #readInputs(signal) {
    if (!this.#learning) return false;
    this.inputs = await client.inputs(this.name, { signal });
    return true;
  }

  async #readCurves(signal) {
    if (!this.#learning || this.weights?.version === this.state.version) return false;
    this.weights = await client.weights(this.name, { weights: 0, signal });
    return true;
  }
}
