// The decision, the posterior behind it, and the last two minutes of decisions.

import { $, clipped, clock, fill, make, percent, setTag } from "../page.js";
import { LINE, MUTED, box, colourOf, drawSpans, surface, write } from "../paint.js";

const [SHOWN_S, TICK_S] = [120, 20];
const MAX_GAP_S = 2;
const TONES = { ok: "good", degraded: "warn", unavailable: "bad" };

export class ActivityPanel {
  #spans = [];
  #ahead_s = 0; // the daemon's clock, less ours: the timeline moves on while it is away

  show({ now_s, activity, utensils, has_model }, state) {
    const status = (activity ?? utensils)?.status;
    setTag($("#status"), status ?? "no results", status ? TONES[status] : "bad");
    const hasNoModel = has_model === false;
    const label = activity?.label === "null" ? (activity.moving ? "Something else" : "Nothing moves") : activity?.label;
    $("#label").textContent = label ?? (hasNoModel ? "No model yet" : "Cannot tell");
    const started = state?.activity?.label === activity?.label && state?.activity;
    const since = started ? `for ${clock(now_s - started.time_ns / 1e9)}` : "";
    $("#since").textContent = hasNoModel ? "Record a meal and label it, to train one." : since;
    this.#bars(activity?.posterior ?? {});
    if (now_s) this.#ahead_s = now_s - Date.now() / 1000;
    this.#history(Date.now() / 1000 + this.#ahead_s, activity);
  }

  #bars(posterior) {
    const list = $("#posterior");
    const bar = (name) => make("span", { className: "bar" }, make("i", { style: { background: colourOf(name) } }));
    fill(list, Object.keys(posterior), (names) =>
      names.map((name) => make("li", {}, clipped(name), make("span", { className: "muted" }), bar(name))),
    );
    Object.values(posterior).forEach((share, row) => {
      const [, number, bar] = list.children[row].children;
      number.textContent = bar.firstChild.style.width = percent(share);
    });
  }

  /** Time that this page did not see, or in which nothing could be told, stays empty. */
  #history(now_s, activity) {
    this.#spans = this.#spans.filter(([, end]) => end > now_s - SHOWN_S);
    if (activity?.label) {
      const [time, last] = [activity.time_ns / 1e9, this.#spans.at(-1)];
      const follows = last && time - last[1] < MAX_GAP_S;
      if (follows) last[1] = time;
      if (!follows || last[2] !== activity.label) this.#spans.push([time, time, activity.label]);
    }
    const { pen, width } = surface($("#history"));
    const xOf = (time) => width * (1 + (time - now_s) / SHOWN_S);
    drawSpans(pen, this.#spans, xOf, { left: 0, right: width, top: 0, height: 34 });
    for (let ago = SHOWN_S; ago > 0; ago -= TICK_S) {
      box(pen, LINE, xOf(now_s - ago), 36, 1, 16);
      write(pen, `${clock(ago)} ago`, MUTED, xOf(now_s - ago) + 5, 46);
    }
    write(pen, "now", MUTED, width - 24, 46);
  }
}
