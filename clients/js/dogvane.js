// The client of the dogvane service, for Node and browsers. Its types are in dogvane.d.ts.

import { batchesOf, labelsFor, markingLast } from "./lib/batches.js";
import { DogvaneError, invalid, renumbering } from "./lib/errors.js";
import { baseOf, DEFAULT_URL, idOf, keyFor, pathOf, withQuery } from "./lib/requests.js";
import { Scorer } from "./lib/scorer.js";
import { attempted, isMany, isObject, queryOf, settingsText } from "./lib/values.js";
import { eventsOf, now, sleep, Watchdog, watched } from "./lib/waiting.js";

export { DogvaneError, Scorer };

const BODY_CHARACTERS = 1_000_000;
// Requests of labels are large, since the server sorts each into the order of the predictions.
const LABEL_CHARACTERS = 4_000_000;
const HOLD_SECONDS = 10;
const HEARTBEAT_SECONDS = 10;
const RETRIED = new Set([408, 429, 502, 503, 504]);
const LOST = new Set(["ECONNRESET", "EPIPE", "UND_ERR_SOCKET"]);

export class Client {
  #options;
  #answered = false;

  constructor(url, { token, ...options } = {}) {
    const origin = globalThis.location?.origin;
    this.url = baseOf(url ?? (origin?.startsWith("http") ? origin : DEFAULT_URL));
    this.#options = { ...options, timeoutSeconds: options.timeoutSeconds ?? 30 };
    // Not enumerable, so that logging a client does not log its token.
    Object.defineProperty(this, "token", { value: token, writable: true });
  }

  async models(options) {
    return (await this.listing(options)).models;
  }

  async listing({ signal } = {}) {
    const found = { models: [], unreadable: [] };
    for (let after; after !== null;) {
      const page = await this.#call("GET", "/v1/models", { query: { after }, signal });
      for (const key in found) found[key].push(...(page[key] ?? []));
      after = page.next ?? null;
    }
    return found;
  }

  async create(name, settings = {}, { signal } = {}) {
    return this.#call("PUT", pathOf(name), { body: settingsText(settings), signal });
  }

  async patch(name, changes, { dryRun, signal } = {}) {
    const body = settingsText(changes);
    if (dryRun) return this.#call("PATCH", pathOf(name), { query: { dry_run: true }, body, signal });
    return this.#call("PATCH", pathOf(name), { body, key: keyFor(), waits: true, signal });
  }

  async delete(name, { signal } = {}) {
    await this.#call("DELETE", pathOf(name), { signal });
  }

  async state(name, { weights, signal } = {}) {
    return this.#call("GET", pathOf(name), { query: { weights }, signal });
  }

  async weights(name, { weights, signal } = {}) {
    return this.#call("GET", pathOf(name, "/weights"), { query: { weights }, signal });
  }

  async schema(name, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/schema"), { signal });
  }

  async history(name, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/history"), { signal });
  }

  async inputs(name, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/inputs"), { signal });
  }

  async restartInputs(name, { signal } = {}) {
    await this.#call("DELETE", pathOf(name, "/inputs"), { signal });
  }

  async scorerDocument(name, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/scorer"), { signal });
  }

  async scorer(name, { follow = true, everySeconds, signal } = {}) {
    const newer = (unless) => this.#call("GET", pathOf(name, "/scorer"), { unless, signal });
    const document = await this.scorerDocument(name, { signal });
    return new Scorer(document, follow ? { newer, everySeconds, signal } : {});
  }

  async rejected(name, { signal } = {}) {
    return (await this.#call("GET", pathOf(name, "/rejected"), { signal })).rejected;
  }

  async export(name, { cases, signal } = {}) {
    return this.#call("GET", pathOf(name, "/export"), { query: { cases }, raw: "text", signal });
  }

  async exportStream(name, { cases, signal } = {}) {
    return this.#call("GET", pathOf(name, "/export"), { query: { cases }, raw: "stream", signal });
  }

  async import(name, body, { signal } = {}) {
    return this.#call("PUT", pathOf(name, "/import"), { body, key: keyFor(), waits: true, signal });
  }

  async snapshots(name, { signal } = {}) {
    return (await this.#call("GET", pathOf(name, "/snapshots"), { signal })).snapshots;
  }

  async snapshot(name, tag, { signal } = {}) {
    const call = { body: JSON.stringify({ tag }), key: keyFor(), waits: true, signal };
    return this.#call("POST", pathOf(name, "/snapshots"), call);
  }

  async restore(name, tag, { signal } = {}) {
    const path = `${pathOf(name, "/snapshots", tag)}/restore`;
    return this.#call("POST", path, { key: keyFor(), waits: true, signal });
  }

  async deleteSnapshot(name, tag, { signal } = {}) {
    await this.#call("DELETE", pathOf(name, "/snapshots", tag), { signal });
  }

  async feed(name, samples, options = {}) {
    const batches = batchesOf(samples, options.batchSize, BODY_CHARACTERS);
    return this.#write(name, "/samples", batches, { accepted: 0, position: null }, options);
  }

  async label(name, labels, options = {}) {
    const batches = batchesOf(labels, options.batchSize ?? 100_000, LABEL_CHARACTERS);
    const receipt = { accepted: 0, position: null, duplicate: [], unknown: [], corrected: [] };
    return this.#write(name, "/labels", batches, receipt, options);
  }

  async withdraw(name, ids, options) {
    return this.label(name, labelsFor(ids, { label: null }), options);
  }

  async void(name, ids, options) {
    return this.label(name, labelsFor(ids, { void: true }), options);
  }

  async completeThrough(name, time, { wait, signal } = {}) {
    const body = JSON.stringify({ complete_through: time });
    const call = { query: { wait }, body, key: keyFor(), waits: wait, signal };
    return this.#call("POST", pathOf(name, "/labels"), call);
  }

  async case(name, id, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/cases", idOf(id)), { signal });
  }

  async *cases(name, { status, after, pageSize = 1000, signal } = {}) {
    do {
      const query = { status, after: after ?? undefined, limit: pageSize };
      const page = await this.#call("GET", pathOf(name, "/cases"), { query, signal });
      yield* page.cases;
      after = page.next;
    } while (after !== null);
  }

  async eraseCase(name, id, { signal } = {}) {
    await this.#call("DELETE", pathOf(name, "/cases", idOf(id)), { signal });
  }

  async refit(name, { signal } = {}) {
    return this.#call("POST", pathOf(name, "/refit"), { key: keyFor(), waits: true, signal });
  }

  async thresholds(name, { threshold, days, signal } = {}) {
    return this.#call("GET", pathOf(name, "/thresholds"), { query: { threshold, days }, signal });
  }

  async entity(name, feature, value, { signal } = {}) {
    return this.#call("GET", pathOf(name, "/entities", feature, idOf(value)), { signal });
  }

  async eraseEntity(name, feature, value, { signal } = {}) {
    await this.#call("DELETE", pathOf(name, "/entities", feature, idOf(value)), { signal });
  }

  async predict(name, given, { id, explain, trial, minVersion, batchSize = 5000, signal } = {}) {
    const many = isMany(given);
    if (many && id !== undefined) throw invalid("with many rows, give each as {features, id}");
    const query = { explain: explain || undefined, trial: trial || undefined, min_version: minVersion };
    const queries = (many ? given : [given]).map((row) => ({ id, ...queryOf(row) }));
    const replies = [];
    for await (const { start, body } of batchesOf(queries, batchSize, BODY_CHARACTERS)) {
      const reply = this.#call("POST", pathOf(name, "/predict"), { query, body, signal });
      replies.push(await reply.catch(renumbering(start)));
    }
    return many ? replies.flat() : replies[0][0];
  }

  async *subscribe(name, { weights, signal, retrySeconds = Infinity, onRetry } = {}) {
    const path = withQuery(pathOf(name, "/events"), { weights });
    const attempts = { failures: 0, retrySeconds, onRetry, signal };
    const alarms = [];
    let newest;
    while (!signal?.aborted) {
      const headers = this.#headers({ Accept: "text/event-stream" });
      if (newest) headers.set("Last-Event-ID", newest.version);
      const watchdog = new Watchdog(this.#options.timeoutSeconds + HEARTBEAT_SECONDS, signal);
      let failure;
      try {
        const response = await this.#fetch(path, { headers, signal: watchdog.signal });
        if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
          throw stranger(this.url);
        }
        for await (const { type, data } of eventsOf(response.body, watchdog)) {
          if (signal?.aborted) return;
          if (type === "deleted") return void (yield { type, data: null });
          if ((type === "drift" || type === "input") && !alarms.includes(data)) {
            if (alarms.push(data) > 1024) alarms.shift();
            yield { type, data: JSON.parse(data) };
          } else if (type === "state") {
            attempts.failures = 0;
            const state = JSON.parse(data);
            // The replica of a new connection may be a moment behind the last one.
            if (state.generation === newest?.generation && state.version < newest.version) continue;
            if (newest && state.generation !== newest.generation) alarms.length = 0;
            newest = { generation: state.generation, version: state.version };
            yield { type, data: state };
          }
        }
      } catch (error) {
        failure = error;
      } finally {
        watchdog.end();
      }
      if (signal?.aborted) return;
      if (newest && failure?.code === "not_found") {
        return void (yield { type: "deleted", data: null });
      }
      await this.#pause(attempts, failure).catch((error) => {
        if (!signal?.aborted) throw error;
      });
    }
  }

  // Posts the batches one at a time, which keeps their order, and sums the replies.
  async #write(name, route, batches, receipt, { wait = false, amend, key, signal }) {
    let number = 0;
    try {
      for await (const { start, body, last: waits } of wait ? markingLast(batches) : batches) {
        const query = { wait: waits, amend: amend ?? undefined };
        const call = { query, body, key: keyFor(key, number++), waits, signal };
        const reply = await this.#call("POST", pathOf(name, route), call).catch(renumbering(start));
        receipt.accepted += reply.accepted;
        receipt.position = reply.position ?? receipt.position;
        for (const list of ["duplicate", "unknown", "corrected"]) {
          for (const id of reply[list] ?? []) receipt[list].push(id);
        }
        if ("held" in reply) receipt.held = (receipt.held ?? 0) + reply.held;
        if (reply.notes) receipt.notes = [...new Set([...(receipt.notes ?? []), ...reply.notes])];
        if (reply.state) receipt.state = reply.state;
      }
      if (wait) receipt.state ??= await this.state(name, { signal });
      return receipt;
    } catch (error) {
      if (error instanceof DogvaneError) error.accepted += receipt.accepted;
      throw error;
    }
  }

  // One request, repeated under its key until it is answered and, if it `waits`, applied.
  // With `unless`, an ETag, it is a poll: tried once, and null if nothing has changed.
  async #call(method, path, { query = {}, body, key, waits = false, unless, raw, signal }) {
    const { retrySeconds = 60, waitSeconds = 600, timeoutSeconds } = this.#options;
    const attempts = { failures: 0, retrySeconds: unless ? 0 : retrySeconds, key, signal };
    const deadline = now() + waitSeconds;
    const held = waits || query.min_version !== undefined;
    const timeout = held ? Math.max(0.001, Math.min(HOLD_SECONDS, waitSeconds)) : undefined;
    const target = withQuery(path, { ...query, timeout });
    const headers = this.#headers(body ? { "Content-Type": "application/json" } : {});
    if (key) headers.set("Idempotency-Key", key);
    if (unless) headers.set("If-None-Match", unless);
    for (;;) {
      signal?.throwIfAborted();
      const watchdog = new Watchdog(timeoutSeconds + (timeout ?? 0), signal);
      let response, text;
      try {
        response = await this.#fetch(target, { method, headers, body, signal: watchdog.signal });
        if (raw === "stream") return watched(response.body, watchdog);
        text = await response.text();
      } catch (error) {
        watchdog.end();
        // An earlier attempt deleted it, and its reply was lost.
        if (method === "DELETE" && attempts.failures && error.code === "not_found") return null;
        await this.#pause(attempts, error);
        continue;
      }
      watchdog.end();
      if (response.status === 204 || response.status === 304) return null;
      if (raw) return text;
      const reply = parsed(text);
      if (!isObject(reply)) throw stranger(this.url);
      if (!waits || response.status !== 202) return reply;
      if (reply.paused || now() >= deadline) {
        const { accepted = 0 } = reply;
        const why = reply.paused
          ? "the model is paused"
          : `was not learned within ${waitSeconds} s`;
        const message = `the request is stored, but ${why}`;
        throw new DogvaneError("not_learned_yet", message, { status: 202, accepted });
      }
      attempts.failures = 0;
      await sleep(0.05, signal);
    }
  }

  #headers(headers) {
    const token = this.token?.trim();
    if (/[^ -~]/.test(token ?? "")) throw invalid("the token must be one line of ASCII characters");
    return new Headers(token ? { ...headers, Authorization: `Bearer ${token}` } : headers);
  }

  async #fetch(target, request) {
    const { fetch = globalThis.fetch } = this.#options;
    const response = await fetch(this.url + target, request);
    this.#answered = true;
    if (response.ok || response.status === 304) return response;
    const { status } = response;
    const { code, message } = parsed(await response.text())?.error ?? {};
    throw new DogvaneError(
      code ?? (RETRIED.has(status) ? "unavailable" : "unexpected_reply"),
      message ?? `${this.url} answered ${status}`,
      { status, retryAfterSeconds: Number(response.headers.get("Retry-After")) || undefined },
    );
  }

  // Waits until the next attempt is due, or throws if there is to be none.
  async #pause(attempts, failure) {
    attempts.signal?.throwIfAborted();
    const refused = failure instanceof DogvaneError;
    if (refused && !RETRIED.has(failure.status)) throw failure;
    const reason = failure?.cause?.code ?? failure?.message ?? "the connection was lost";
    const message = `cannot reach ${this.url}: ${reason}`;
    const error = refused ? failure : new DogvaneError("unreachable", message, { cause: failure });
    if (attempts.failures++ === 0) attempts.since = now();
    // If a write may have arrived, retries go on even though no server has answered yet.
    attempts.patient ||= attempts.key && (LOST.has(reason) || failure.name === "TimeoutError");
    const patience = this.#answered || attempts.patient ? Infinity : this.#options.connectSeconds;
    const left = attempts.since + Math.min(attempts.retrySeconds, patience ?? 1) - now();
    const asked = error.retryAfterSeconds ?? 0;
    if (left <= asked) throw error;
    const backoff = Math.min(0.05 * 2 ** attempts.failures, 2) * (0.5 + Math.random() / 2);
    (attempts.onRetry ?? this.#options.onRetry)?.(error, attempts.failures);
    await sleep(Math.min(Math.max(asked, backoff), left), attempts.signal);
  }
}

const parsed = (text) => attempted(() => JSON.parse(text));
const stranger = (url) => new DogvaneError("unexpected_reply", `${url} is not a dogvane server`);
