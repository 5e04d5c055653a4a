// The types and the documentation of dogvane.js.

import type * as shapes from "./shapes.js";
import type { Features, Id, LabelReceipt, OneOrMany, Prediction, Query, State } from "./shapes.js";

export * from "./shapes.js";

type Row = Features | Query;
type StateAfterWait<Options> = Options extends { wait: true } ? { state: State } : unknown;

/** Called before each retry, with the number of failures in a row. */
export type OnRetry = (error: DogvaneError, failures: number) => void;

export interface ClientOptions {
  token?: string;
  /** How long one request may take. Default: 30. */
  timeoutSeconds?: number;
  /** How long a failing request is tried again. Default: 60. */
  retrySeconds?: number;
  /** The same, while no server has ever answered. Default: 1. */
  connectSeconds?: number;
  /** How long a call waits for its input to be learned. Default: 600. */
  waitSeconds?: number;
  onRetry?: OnRetry;
  fetch?: typeof fetch;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface WriteOptions extends CallOptions {
  /** Resolve once all is learned, with the model's `state`. */
  wait?: boolean;
  /** The most samples in one request. A request is also cut by its size. */
  batchSize?: number;
  /** Names this call, so that repeating it, even from another process, adds nothing. */
  key?: string;
}

export interface LabelOptions extends WriteOptions {
  /**
   * By default a different label corrects the earlier one, unless it is a label that was itself
   * corrected. With `true` it always does, and with `false` never.
   */
  amend?: boolean;
}

export interface CasesOptions extends CallOptions {
  /** Give only the cases with this status. */
  status?: shapes.CaseStatus;
  /** Begin after the case with this id. */
  after?: Id;
  /** How many cases to fetch at a time. Default: 1000. */
  pageSize?: number;
}

export interface ExportOptions extends CallOptions {
  /** With `false`, the export is the model alone, and no full backup. */
  cases?: boolean;
}

export interface StateOptions extends CallOptions {
  /** How many of the largest weights a state lists. */
  weights?: number;
}

export interface PredictOptions extends CallOptions {
  /** Add the features that contributed most. */
  explain?: boolean;
  /** Do not count the rows as traffic, or in the statistics of the inputs. They take no ids. */
  trial?: boolean;
  /** Answer from a model that has reached this version. */
  minVersion?: number;
  batchSize?: number;
}

export interface ThresholdsOptions extends CallOptions {
  /** Try this one beside the usual ones. */
  threshold?: number;
  /** Count the last so many settled days. */
  days?: number;
}

export interface SubscribeOptions extends StateOptions {
  /** How long a lost connection is tried again. Default: for ever. */
  retrySeconds?: number;
  onRetry?: OnRetry;
}

export interface ScorerOptions extends CallOptions {
  /** Keep asking for newer versions, until `close()` or until `signal` aborts. Default: true. */
  follow?: boolean;
  /** Default: 1. */
  everySeconds?: number;
}

/** Plain JSON, which may be kept in a file. */
export interface ScorerDocument {
  format: number;
  generation: string;
  version: number;
  [key: string]: unknown;
}

/** Predicts as the server does, with no network call. */
export class Scorer {
  /** One made from a document stays as it is. `Client.scorer` gives one that follows its model. */
  constructor(document: ScorerDocument);
  readonly version: number;
  readonly generation: string;
  readonly following: boolean;
  /** Whether updates have stopped coming. It still predicts, from the last that came. */
  readonly stale: boolean;
  /** Why the last try at an update failed, if it did. */
  readonly error: Error | null;
  /** Predict many rows, or one. Throws `invalid_sample` for a bad row. */
  predict(rows: readonly Row[]): Prediction[];
  predict(row: Row): Prediction;
  /** Stop following. */
  close(): void;
}

/** Every failure of the client. Its message is one sentence that names the cause. */
export class DogvaneError extends Error {
  constructor(code: string, message: string);
  /** The server's error code; or `unreachable`, `not_learned_yet` or `unexpected_reply`. */
  code: string;
  /** The HTTP status, if the server answered. */
  status?: number;
  /** The sample at fault, counted from 0 in the caller's whole input. */
  row?: number;
  feature?: string;
  /** The message without the row and the feature. */
  reason?: string;
  /** How many samples or labels of the failed call are known to be stored. */
  accepted: number;
  retryAfterSeconds?: number;
}

/**
 * A connection to dogvane. In every method, `name` is the name of a model.
 *
 * A failure is a `DogvaneError`. Besides the codes that a method lists, it may be `not_found` for a
 * model, case, entity or snapshot that does not exist, `unauthorized` or `forbidden` if the token
 * does not allow the request, and `unreachable`, `unavailable` or `overloaded` once the retries have
 * run out. A method that waits fails with `not_learned_yet` if the wait runs out.
 */
export class Client {
  /** The default `url` is the page's origin, else http://127.0.0.1:8421. */
  constructor(url?: string | URL, options?: ClientOptions);
  readonly url: string;
  /** May be changed at any time. */
  token: string | undefined;

  /**
   * Send samples in order, each to be learned exactly once, and return how many were taken. Fails
   * with `invalid_sample` for a bad row, or `conflict` if `key` was used for other samples.
   */
  feed<Options extends WriteOptions = {}>(
    name: string,
    samples: OneOrMany<shapes.Sample>,
    options?: Options,
  ): Promise<shapes.Receipt & StateAfterWait<Options>>;
  /** Label cases or correct their labels, and return what became of each. */
  label<Options extends LabelOptions = {}>(
    name: string,
    labels: OneOrMany<shapes.LateLabel>,
    options?: Options,
  ): Promise<LabelReceipt & StateAfterWait<Options>>;
  /** Take back the labels of these cases, as if they had never had any. */
  withdraw(name: string, ids: OneOrMany<Id>, options?: WriteOptions): Promise<LabelReceipt>;
  /** Say that the outcome of these cases can never be known, so that none is learned. */
  void(name: string, ids: OneOrMany<Id>, options?: WriteOptions): Promise<LabelReceipt>;
  /** Say that no labels are missing up to `time`, so that deadlines run on despite a silence. */
  completeThrough(
    name: string,
    time: Date | string,
    options?: Pick<WriteOptions, "wait" | "signal">,
  ): Promise<LabelReceipt>;
  /** Return one case: what was sent, what was predicted, and how it was labelled. */
  case(name: string, id: Id, options?: CallOptions): Promise<shapes.Case>;
  /** Yield a model's cases, oldest first. */
  cases(name: string, options?: CasesOptions): AsyncGenerator<shapes.Case, void>;
  /** Erase one case. Snapshots and exports that were made earlier are not changed. */
  eraseCase(name: string, id: Id, options?: CallOptions): Promise<void>;
  /** Refit a model from its cases now, and return its state. Fails with `conflict` if paused. */
  refit(name: string, options?: CallOptions): Promise<State>;
  /** Try thresholds on the settled cases. Fails with `conflict` if the model has no threshold. */
  thresholds(name: string, options?: ThresholdsOptions): Promise<shapes.Thresholds>;
  /** Return the history of one `value` of `feature`, which is one of the model's `entities`. */
  entity(name: string, feature: string, value: Id, options?: CallOptions): Promise<shapes.Entity>;
  /** Erase the history of one `value` of `feature`. Its cases are kept. */
  eraseEntity(name: string, feature: string, value: Id, options?: CallOptions): Promise<void>;

  /** Return a prediction for each row. Fails with `invalid_sample` for a bad row. */
  predict(name: string, rows: readonly Row[], options?: PredictOptions): Promise<Prediction[]>;
  /** Return the prediction for one row. With an `id`, it is kept until its label comes. */
  predict(name: string, row: Row, options?: PredictOptions & { id?: Id }): Promise<Prediction>;
  /** Yield the state, then each new state and alarm, until the model is deleted or `signal` aborts. */
  subscribe(name: string, options?: SubscribeOptions): AsyncGenerator<shapes.ModelEvent, void>;

  /** Return every model's state, without its weights. */
  models(options?: CallOptions): Promise<shapes.Summary[]>;
  /** Return the same under `models`, and the models that cannot be read under `unreadable`. */
  listing(options?: CallOptions): Promise<shapes.Listing>;
  /** Create a model unless it exists. Fails with `invalid_settings`, or `conflict` if it differs. */
  create(name: string, settings?: shapes.Settings, options?: CallOptions): Promise<State>;
  /** Return a model's state. */
  state(name: string, options?: StateOptions): Promise<State>;
  /** Return what these changes would do, without making them. */
  patch(
    name: string,
    changes: shapes.Changes,
    options: CallOptions & { dryRun: true },
  ): Promise<shapes.DryRun>;
  /** Change settings, and return the state once they apply. Fails with `invalid_settings`. */
  patch(name: string, changes: shapes.Changes, options?: CallOptions): Promise<State>;
  /** Delete a model, with everything that it stores. */
  delete(name: string, options?: CallOptions): Promise<void>;
  /** Return a model's curves and weights. */
  weights(name: string, options?: StateOptions): Promise<shapes.Weights>;
  /** Return what samples are checked against: the features, their types and the classes. */
  schema(name: string, options?: CallOptions): Promise<shapes.Schema>;
  /** Return a thinned record of a model's angle and error, and its drift alarms. */
  history(name: string, options?: CallOptions): Promise<shapes.History>;
  /** Return the health of each feature in recent predictions, and the active input alarms. */
  inputs(name: string, options?: CallOptions): Promise<shapes.Inputs>;
  /** Clear a model's input alarms, and accept the inputs as they now are as normal. */
  restartInputs(name: string, options?: CallOptions): Promise<void>;
  /** Return a `Scorer`. Fails with `conflict` for a forest, or `unreadable_model` if too new. */
  scorer(name: string, options?: ScorerOptions): Promise<Scorer>;
  /** Return the plain JSON that a `Scorer` is made from. */
  scorerDocument(name: string, options?: CallOptions): Promise<ScorerDocument>;
  /** Return the newest stream entries that could not be learned, each with its reason. */
  rejected(name: string, options?: CallOptions): Promise<shapes.Rejected[]>;

  /** Return a backup of a model and its cases, as JSON text. */
  export(name: string, options?: ExportOptions): Promise<string>;
  /** Return the same as a stream, which fails with `unreachable` if it is cut short. */
  exportStream(name: string, options?: ExportOptions): Promise<ReadableStream<Uint8Array>>;
  /**
   * Create or replace a model from an export, and return its state with the settings that changed.
   * A file is given as a `Blob`. Fails with `unreadable_model` if the export is damaged.
   */
  import(name: string, exported: string | Blob, options?: CallOptions): Promise<shapes.Imported>;
  /** Return a description of each of a model's snapshots. */
  snapshots(name: string, options?: CallOptions): Promise<shapes.Snapshot[]>;
  /** Take a snapshot named `tag` after the samples sent so far, and return its description. */
  snapshot(name: string, tag: string, options?: CallOptions): Promise<shapes.Snapshot>;
  /** Roll a model back to the snapshot `tag`, and return its state once that is done. */
  restore(name: string, tag: string, options?: CallOptions): Promise<State>;
  /** Delete a model's snapshot `tag`. */
  deleteSnapshot(name: string, tag: string, options?: CallOptions): Promise<void>;
}
