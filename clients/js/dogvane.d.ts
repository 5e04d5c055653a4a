import type {
  Changes,
  Features,
  History,
  Id,
  Inputs,
  LabelReceipt,
  LateLabel,
  Listing,
  ModelEvent,
  OneOrMany,
  Prediction,
  Query,
  Receipt,
  Rejected,
  Sample,
  Schema,
  Settings,
  Snapshot,
  State,
  Summary,
  Weights,
} from "./shapes.js";

export * from "./shapes.js";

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
  /** Replace labels that are still held, which would otherwise count as `duplicate`. */
  amend?: boolean;
}

export interface StateOptions extends CallOptions {
  /** How many of the largest weights a state lists. */
  weights?: number;
}

export interface PredictOptions extends CallOptions {
  /** Add the features that contributed most. */
  explain?: boolean;
  /** Answer from a model that has reached this version. */
  minVersion?: number;
  batchSize?: number;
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
  predict(rows: readonly (Features | Query)[]): Prediction[];
  predict(row: Features | Query): Prediction;
  /** Stop following. */
  close(): void;
}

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

export class Client {
  /** The default `url` is the page's origin, else http://127.0.0.1:8421. */
  constructor(url?: string | URL, options?: ClientOptions);
  readonly url: string;
  /** May be changed at any time. */
  token: string | undefined;

  /** Send samples in order, each to be learned exactly once. */
  feed(
    name: string,
    samples: OneOrMany<Sample>,
    options: WriteOptions & { wait: true },
  ): Promise<Receipt & { state: State }>;
  feed(name: string, samples: OneOrMany<Sample>, options?: WriteOptions): Promise<Receipt>;

  /** Give the labels of predictions that were made with an id. */
  label(
    name: string,
    labels: OneOrMany<LateLabel>,
    options: LabelOptions & { wait: true },
  ): Promise<LabelReceipt & { state: State }>;
  label(name: string, labels: OneOrMany<LateLabel>, options?: LabelOptions): Promise<LabelReceipt>;

  predict(
    name: string,
    rows: readonly (Features | Query)[],
    options?: PredictOptions,
  ): Promise<Prediction[]>;
  predict(
    name: string,
    row: Features | Query,
    options?: PredictOptions & { id?: Id },
  ): Promise<Prediction>;

  /** The state now, then each change and alarm, until the model is deleted or `signal` aborts. */
  subscribe(name: string, options?: SubscribeOptions): AsyncGenerator<ModelEvent, void, undefined>;

  models(options?: CallOptions): Promise<Summary[]>;
  listing(options?: CallOptions): Promise<Listing>;
  create(name: string, settings?: Settings, options?: CallOptions): Promise<State>;
  state(name: string, options?: StateOptions): Promise<State>;
  patch(name: string, changes: Changes, options?: CallOptions): Promise<State>;
  delete(name: string, options?: CallOptions): Promise<void>;
  weights(name: string, options?: StateOptions): Promise<Weights>;
  schema(name: string, options?: CallOptions): Promise<Schema>;
  history(name: string, options?: CallOptions): Promise<History>;
  inputs(name: string, options?: CallOptions): Promise<Inputs>;
  restartInputs(name: string, options?: CallOptions): Promise<void>;
  scorer(name: string, options?: ScorerOptions): Promise<Scorer>;
  scorerDocument(name: string, options?: CallOptions): Promise<ScorerDocument>;
  rejected(name: string, options?: CallOptions): Promise<Rejected[]>;

  /** The whole model as JSON text. */
  export(name: string, options?: CallOptions): Promise<string>;
  import(name: string, exported: string, options?: CallOptions): Promise<State>;
  snapshots(name: string, options?: CallOptions): Promise<Snapshot[]>;
  snapshot(name: string, tag: string, options?: CallOptions): Promise<Snapshot>;
  restore(name: string, tag: string, options?: CallOptions): Promise<State>;
  deleteSnapshot(name: string, tag: string, options?: CallOptions): Promise<void>;
}
