// Compiled by tsc, never run: what the types must allow, and what they must refuse.
import { Client, DogvaneError, Scorer, type Prediction } from "dogvane-client";

const client = new Client("http://127.0.0.1:8421", { token: "t", retrySeconds: 5 });
await client.create("m", { rule: "normalized", anneal: { after: 100 } });
// @ts-expect-error: there is no such rule
await client.create("m", { rule: "magic" });

const learned = await client.feed("m", [{ features: [1, null], label: true }], { wait: true });
learned.state.weights satisfies number[];
const stored = await client.feed("m", { features: new Float32Array(2), label: "a" });
// @ts-expect-error: without a wait there may be no state
stored.state.weights;
// @ts-expect-error: a sample needs its label
await client.feed("m", { features: [1] });

(await client.predict("m", [1, 2])) satisfies Prediction;
(await client.predict("m", { amount: 3, city: "Oslo" }, { id: 7n })) satisfies Prediction;
(await client.predict("m", [[1, 2]])) satisfies Prediction[];
(await client.predict("m", [{ features: { a: 1 }, id: "x" }])) satisfies Prediction[];
(await client.label("m", [{ id: "x", label: 0 }])).unknown satisfies string[];
await client.label("m", { id: 1, label: 1 }, { amend: true });
(await client.withdraw("m", [1, "b"])).corrected satisfies string[];
(await client.patch("m", { label_ttl_seconds: 3 }, { dryRun: true })).cases.reopened satisfies number;
for await (const found of client.cases("m", { status: "open" })) found.id satisfies string;
(await client.import("m", await new Response(await client.exportStream("m")).blob())).changes;
await client.patch("m", { paused: true, remove_classes: ["frad"] });
// @ts-expect-error: only a patch removes classes
await client.create("m", { remove_classes: ["frad"] });

const scorer = await client.scorer("m", { everySeconds: 5 });
scorer.predict({ at: new Date(), card: { tags: ["a"] } }) satisfies Prediction;
new Scorer(await client.scorerDocument("m")).predict([[1, 2]]) satisfies Prediction[];

try {
  for await (const event of client.subscribe("m", { signal: AbortSignal.timeout(1) })) {
    if (event.type === "drift") event.data.turn satisfies number;
    if (event.type === "input") event.data.standing satisfies boolean;
    if (event.type === "state") event.data.error.rolling satisfies number | null;
  }
} catch (error) {
  if (error instanceof DogvaneError) error.row satisfies number | undefined;
}
