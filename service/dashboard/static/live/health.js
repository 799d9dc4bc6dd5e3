import { $, fill, make, setTag } from "../page.js";

const TONES = { ok: "good", unused: "", paused: "warn" };

export function showHealth({ health, dropped_batches }) {
  const sensor = (state) => [state ?? "unknown", TONES[state] ?? "bad"];
  const count = (name) => [`${health?.counts[name] ?? 0}`, ""];
  const utensils = Object.values(health?.utensils ?? {});
  const heard = utensils.filter(({ last_heard_ns }) => last_heard_ns).length;
  const rows = [
    ["Camera", ...sensor(health?.camera)],
    ["Receiver", ...sensor(health?.receiver)],
    utensils.length && ["Utensils heard", `${heard} of ${utensils.length}`, utensils.some(({ suspect }) => suspect) ? "bad" : ""],
    health && ["Frames dropped", ...count("dropped_frames")],
    health && ["Samples late", ...count("late_samples")],
    dropped_batches && ["Batches this page missed", `${dropped_batches}`, ""],
  ];
  fill($("#health"), rows.filter(Boolean), (shown) =>
    shown.map(([name, text, tone]) => make("div", {}, make("dt", {}, name), setTag(make("dd"), text, tone))),
  );
  fill($("#alerts"), health?.alerts ?? [], (alerts) => alerts.map((alert) => make("li", {}, alert)));
}
