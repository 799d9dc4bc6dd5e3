import { $, clipped, fill, make } from "../page.js";

const ALERTS = { stall: "Stalled", out_of_order: "Out of order", left_out: "Left out" };
const MARKS = { done: "✓", unknown: "?" };
const WORDS = { done: "done", under_way: "under way", unknown: "may have been done", next: "can be next", waiting: "later" };

/** `state` is null while the daemon does not answer. */
export function showRecipe(state, command) {
  const { name = null, steps = {}, next = [], alerts = [], complete } = state?.recipe ?? {};
  fill($("#recipe"), [state?.offered ?? [], name], ([offered]) =>
    ["", ...offered].map((value) => make("option", { value, selected: value === name }, value || "None")),
  );
  Object.assign($("#recipe"), { disabled: !state, onchange: ({ target }) => command("select_recipe", target.value || null) });
  Object.assign($("#reset"), { disabled: !name, onclick: () => command("reset_recipe") });

  const required = Object.values(steps).filter((step) => !step.optional);
  const done = `${required.filter((step) => step.state === "done").length} of ${required.length} required steps done`;
  $("#recipe-summary").textContent = name ? (complete ? "Complete" : done) : state ? "Choose a recipe to follow its steps." : "";
  fill($("#recipe-alerts"), alerts, () =>
    alerts.map(({ kind, prompt }) => make("li", {}, `${ALERTS[kind]}${prompt ? `: ${prompt}` : ""}`)),
  );
  const rows = Object.entries(steps).map(([key, step]) => [key, { ...step, state: next.includes(key) ? "next" : step.state }]);
  fill($("#steps"), rows, () => rows.map(([key, step]) => row(key, step, command)));
}

function row(key, { prompt, state, times, count, optional }, command) {
  const notes = [WORDS[state], count > 1 && `${Math.min(times, count)} of ${count}`, optional && "optional"];
  const [verb, action] = state === "done" ? ["Undo", "undo_step"] : ["Confirm", "confirm_step"];
  return make(
    "li",
    { className: state },
    make("i", { className: "mark" }, MARKS[state] ?? ""),
    make("span", { className: "text" }, clipped(prompt), make("small", {}, notes.filter(Boolean).join(" · "))),
    make("button", { className: "quiet", ariaLabel: `${verb}: ${prompt}`, onclick: () => command(action, key) }, verb),
  );
}
