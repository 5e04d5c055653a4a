/** `null` is a missing value. */
export type Value = number | string | boolean | null | undefined;
/** An object gives dotted names, a list of strings a set, and a `Date` its time in UTC. */
export type Nested = Value | Date | Vector | readonly Nested[] | ReadonlySet<string> | Named;
export type Named = ReadonlyMap<string, Nested> | { readonly [name: string]: Nested };
export type Vector = Float32Array | Float64Array;
export type Features = Named | Vector | readonly (Value | Date)[];
export type Label = number | string | boolean;
export type FeatureType = "number" | "category" | "text" | "time";
export type Id = string | number | bigint;
export type OneOrMany<T> = T | Iterable<T> | AsyncIterable<T>;

export interface Sample {
  features: Features;
  label: Label;
  weight?: number;
}

/** With an `id`, the prediction is kept until its label comes. */
export interface Query {
  features: Features;
  id?: Id;
}

export interface LateLabel {
  id: Id;
  label: Label;
  /** Learned from if the id is unknown. */
  features?: Features;
  weight?: number;
  /** Replace this id's label, if it is still held. */
  amend?: boolean;
}

/** What may change while a model learns. */
export interface Changes {
  pace?: "auto" | "steady";
  eta?: number;
  anneal?: { after: number; power?: number; floor?: number } | null;
  threshold?: number;
  window?: number;
  reference?: readonly number[] | Record<string, number> | "current";
  types?: Record<string, FeatureType>;
  ignore?: readonly string[] | null;
  label_ttl_seconds?: number;
  label_order?: "prediction" | "arrival";
  paused?: boolean;
  snapshot_every_seconds?: number | null;
  drift_sensitivity?: number;
  remove_classes?: readonly string[];
}

export interface Settings extends Omit<Changes, "remove_classes"> {
  rule?: "auto" | "forest" | "normalized" | "standard";
  bias?: boolean;
  initial_weights?: readonly number[];
  reference?: readonly number[] | Record<string, number>;
  classes?: readonly string[] | "open";
  feature_names?: readonly string[];
  positive?: string;
  default_label?: Label;
}

export interface Alarm {
  number: number;
  sample: number;
  version: number;
  /** The sample that `turn` and `score_angle` are measured from. */
  since: number | null;
  time: string | null;
  class: string | null;
  cause: string;
  /** In radians. */
  turn: number;
  score_angle: number | null;
  error_before: number;
  error_after: number;
  features: { feature: string; before: number; after: number }[];
}

export type Metric = "precision" | "recall" | "f1" | "log_loss" | "average_precision" | "auc";

/** A state without its weights. */
export interface Summary {
  name: string;
  settings: Settings;
  generation: string;
  version: number;
  position: string;
  samples: number;
  mistakes: number;
  rejected: number;
  bytes: number;
  bias: number;
  angle: number | null;
  score_angle: number | null;
  rotation: number | null;
  error: Record<"rolling" | "total" | "majority" | "previous_label", number | null>;
  metrics: Record<Metric, number | null>;
  drift: { armed: boolean; alarms: number; last: Alarm | null };
  backlog: number;
  pending: number;
  held: number;
  unstored: number;
  updated_at: string;
  warnings: string[];
  warning_codes: string[];
  /** Only when the model is broken. */
  problem?: string;
  /** Only while changes run ahead of the samples that a pause keeps. */
  changes_position?: string;
}

export interface Listing {
  models: Summary[];
  /** The models that have no state to give. */
  unreadable: { name: string; problem: string }[];
}

export interface Direction {
  feature_names: string[];
  weights: number[];
  bias: number;
  angle: number | null;
}

export interface State extends Summary, Direction {
  classes?: Record<string, Direction>;
}

export interface Curve {
  edges: number[];
  weights: number[];
}

export interface ClassWeights {
  weights: Record<string, number>;
  bias: number;
  curves?: Record<string, Curve>;
}

export interface Weights extends ClassWeights {
  version: number;
  classes?: Record<string, ClassWeights>;
}

/** What new samples are checked against. */
export interface Schema {
  settings: Settings;
  limits: { max_features: number; max_classes: number; max_bytes: number };
  /** The length of a list of features, once that is fixed. */
  width: number | null;
  /** A `type` is `null` while the feature has had no value. */
  features: { name: string; type: FeatureType | null }[];
  classes: string[];
}

export interface Point {
  sample: number;
  angle: number | null;
  score_angle: number | null;
  error: number | null;
  majority: number | null;
  previous_label: number | null;
}

export interface History {
  points: Point[];
  alarms: Alarm[];
}

export interface InputAlarm {
  /** `null` for an alarm on the predictions as a whole. */
  feature: string | null;
  cause: string;
  message: string;
  usual: number;
  now: number;
  time: string;
  prediction: number;
  standing: boolean;
}

export interface InputHealth {
  feature: string;
  type: FeatureType;
  armed: boolean;
  cause: string | null;
  missing: number | null;
  repeated: number | null;
  mean: number | null;
}

export interface Inputs {
  predictions: number;
  alarms: InputAlarm[];
  features: InputHealth[];
}

export interface Rejected {
  position: string;
  reason: string;
  entry: Record<string, string>;
}

export interface Prediction {
  label: number | string | null;
  score: number;
  probability: number | null;
  version: number;
  probabilities?: Record<string, number> | null;
  contributions?: { feature: string; contribution: number }[];
  id?: string;
  stored?: boolean;
  /** The names and values that the model has never seen. */
  unknown?: string[];
}

export interface Receipt {
  accepted: number;
  /** `null` if there was nothing to send. */
  position: string | null;
  notes?: string[];
  state?: State;
}

export interface LabelReceipt extends Receipt {
  held?: number;
  duplicate: string[];
  unknown: string[];
}

export type ModelEvent =
  | { type: "state"; data: State }
  | { type: "drift"; data: Alarm }
  | { type: "input"; data: InputAlarm }
  | { type: "deleted"; data: null };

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
}
