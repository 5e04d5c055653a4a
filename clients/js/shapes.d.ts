// What is sent and received. A test checks these types against the server's /openapi.json.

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
  /** `null` withdraws the case's label. */
  label?: Label | null;
  /** In place of a label: the case's outcome can never be known. */
  void?: boolean;
  /** Learned from if the id is unknown. */
  features?: Features;
  weight?: number;
  /** As the option `amend`, for this label alone. */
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
  time?: string | null;
  entities?: readonly string[] | null;
  label_ttl_seconds?: number;
  default_label?: Label | null;
  void_flagged?: boolean;
  keep_cases_seconds?: number | null;
  refit?: "auto" | "never";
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

export type Metric =
  | "precision"
  | "recall"
  | "f1"
  | "log_loss"
  | "average_precision"
  | "auc"
  | "base_rate"
  | "flagged";

/** How fresh a model's labels are, and what has become of its cases. */
export interface LabelStatus {
  last_at: string | null;
  complete_through: string | null;
  median_delay_seconds: number | null;
  refitted_at: string | null;
  refit_position: string;
  refitting: boolean;
  silent: boolean;
  kept: number;
  defaulted: number;
  corrected: number;
  void: number;
  dropped: number;
}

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
  labels: LabelStatus;
  updated_at: string;
  warnings: string[];
  warning_codes: string[];
  /** Only when the model is broken. */
  problem?: string;
  lost_at?: string;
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

export type ChangedSettings = Record<string, { from: unknown; to: unknown }>;

export interface Imported extends State {
  changes?: ChangedSettings;
}

/** What a patch would do. */
export interface DryRun {
  dry_run: boolean;
  changes: ChangedSettings;
  cases: { past_deadline: number; reopened: number; no_longer_kept: number };
}

/** `values` and `effects` trace a number's whole effect on the score, in log-odds. */
export interface Curve {
  edges: number[];
  weights: number[];
  values: number[];
  effects: number[];
  codes: Record<string, number>;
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
  limits: { max_features: number; max_classes: number; max_bytes: number; edition: number };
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
  average_precision: number | null;
  base_rate: number | null;
  precision: number | null;
  recall: number | null;
  flagged: number | null;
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
  type: FeatureType | null;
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
  rows: number;
}

export interface Rejected {
  position: string;
  reason: string;
  entry: Record<string, string>;
  lost_at?: string;
}

export interface Snapshot {
  tag: string;
  version: number;
  samples: number;
  taken_at: string;
  scheduled?: boolean;
}

export interface Prediction {
  label: number | string | null;
  score: number;
  probability: number | null;
  version: number;
  probabilities?: Record<string, number> | null;
  contributions?: { feature: string; contribution: number; note?: string }[];
  baseline?: number;
  id?: string;
  stored?: boolean;
  /** `false` if the store was away, so that the row was scored without its history. */
  history?: boolean;
  /** The names and values that the model has never seen. */
  unknown?: string[];
}

export interface ServedPrediction extends Prediction {
  threshold: number;
}

export type CaseStatus = "open" | "labelled" | "default" | "void";

/** A prediction that was made with an id, and all that has been said about it since. */
export interface Case {
  id: string;
  time: string;
  features: Features;
  history?: Record<string, number>;
  prediction: ServedPrediction | null;
  status: CaseStatus;
  label: Label | null;
  label_time: string | null;
  weight: number;
  replaced: { label: Label | null; time: string; status: CaseStatus }[];
}

/** Thresholds tried on the settled cases. `unknown` counts those whose outcome is unknown. */
export interface Thresholds {
  cases: number;
  positives: number;
  unknown: number;
  sampled: boolean;
  since: string | null;
  until: string | null;
  thresholds: {
    threshold: number;
    flagged: number;
    flagged_a_day: number | null;
    unknown: number;
    precision: number | null;
    recall: number | null;
  }[];
  calibration: { low: number; high: number; cases: number; predicted: number; observed: number }[];
}

/** One entity's history. Its counts decay over spans such as "7d", and are as of `last_seen`. */
export interface Entity {
  feature: string;
  value: string;
  last_seen: string;
  events: Record<string, number>;
  labels: Record<string, number>;
  positives: Record<string, number>;
  classes?: Record<string, number>;
  numbers: Record<string, { mean: number; spread: number }>;
}

export interface Receipt {
  accepted: number;
  /** `null` if there was nothing to send. */
  position: string | null;
  notes?: string[];
  paused?: boolean;
  state?: State;
}

export interface LabelReceipt extends Receipt {
  held?: number;
  duplicate: string[];
  unknown: string[];
  corrected: string[];
}

export type ModelEvent =
  | { type: "state"; data: State }
  | { type: "drift"; data: Alarm }
  | { type: "input"; data: InputAlarm }
  | { type: "deleted"; data: null };
