// Waiting: for a reply, for a while, and for the next server-sent event.

import { DogvaneError } from "./errors.js";

export const now = () => performance.now() / 1000;

// Aborts a request that stays silent for too long, or whose caller aborts.
export class Watchdog extends AbortController {
  #timer;
  #relay = () => this.abort(this.outer.reason);

  constructor(seconds, outer) {
    super();
    Object.assign(this, { seconds, outer });
    outer?.addEventListener("abort", this.#relay);
    this.reset();
  }

  reset() {
    clearTimeout(this.#timer);
    const late = () => this.abort(new DOMException("it did not answer in time", "TimeoutError"));
    this.#timer = setTimeout(late, Math.min(this.seconds * 1000, 2 ** 31 - 1));
  }

  pause() {
    clearTimeout(this.#timer);
  }

  end() {
    this.pause();
    this.outer?.removeEventListener("abort", this.#relay);
  }
}

export async function sleep(seconds, signal) {
  const watchdog = new Watchdog(seconds, signal);
  await new Promise((wake) => watchdog.signal.addEventListener("abort", wake));
  watchdog.end();
}

// A reply's body, which fails if the server falls silent while the caller waits for more.
export function watched(body, watchdog) {
  const reader = body.getReader();
  watchdog.pause();
  return new ReadableStream({
    async pull(controller) {
      watchdog.reset();
      const { done, value } = await reader.read().catch((cause) => {
        watchdog.end();
        watchdog.outer?.throwIfAborted();
        throw new DogvaneError("unreachable", "the reply was cut short", { cause });
      });
      watchdog.pause();
      if (!done) return controller.enqueue(value);
      watchdog.end();
      controller.close();
    },
    cancel(reason) {
      watchdog.end();
      return reader.cancel(reason);
    },
  });
}

export async function* eventsOf(body, watchdog) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  let event = {};
  try {
    for (let read; !(read = await reader.read()).done;) {
      watchdog.reset();
      const lines = (unfinished + decoder.decode(read.value, { stream: true })).split(/\r?\n/);
      unfinished = lines.pop();
      for (const line of lines) {
        const [, field, value] = /^([^:]*):? ?(.*)$/s.exec(line);
        if (field === "event") event.type = value;
        if (field === "data") event.data = event.data ? `${event.data}\n${value}` : value;
        if (line) continue;
        yield event;
        event = {};
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
