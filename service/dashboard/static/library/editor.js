// Labelling one recording. Guesses are only ever shown; one becomes a label when it is accepted.

import { json, lines } from "../api.js";
import { $, clipped, clock, complain, fill, make, percent, setTag, showView, swatch } from "../page.js";
import { colourOf } from "../paint.js";
import { Labels } from "./labels.js";
import { Lanes } from "./lanes.js";
import { Player } from "./player.js";
import { accepted, boundaryMoved, replaced, spanAt, targetAt, within } from "./spans.js";

const MAX_CLASSES = 64;
const KEYS = {
  " ": "play", s: "speed", arrowleft: "back", arrowright: "forward", arrowup: "previous", arrowdown: "next",
  home: "start", end: "end", "+": "in", "=": "in", "-": "out", m: "mark", escape: "unmark", n: "name",
  enter: "accept", b: "edge", delete: "clear", backspace: "clear", z: "undo", y: "redo",
};

export async function showEditor(name, signal) {
  const path = `recordings/${encodeURIComponent(name)}`;
  const [recording, { recordings }] = await Promise.all([json(path, { signal }), json("recordings", { signal })]);
  showView("editor");
  $("#name").textContent = name;
  $("#cook").textContent = recording.subject ?? "";
  $("#simulated").hidden = !recording.simulated;
  const editor = new Editor(path, recording, signal);
  editor.learn(recording.spans.map((span) => span[2]).sort());
  editor.learn(recordings.flatMap((other) => other.classes ?? []).sort());
  editor.player.seek(0);
  await editor.analyse(path);
}

class Editor {
  classes = ["null"];
  guesses = [];
  movement = null;
  mark = null;

  constructor(path, recording, signal) {
    Object.assign(this, { recording, signal });
    this.labels = new Labels(path, recording, () => this.draw());
    this.player = new Player(path, recording, signal, () => this.draw());
    this.lanes = new Lanes($("#lanes"), recording);
    this.#listen();
  }

  /** New names go at the end, so that no key changes its meaning while someone is typing. */
  learn(names) {
    this.classes = [...new Set([...this.classes, ...names])].slice(0, MAX_CLASSES);
  }

  async analyse(path) {
    const progress = $("#progress");
    progress.textContent = "Reading…";
    for await (const found of lines(`${path}/analysis`, this.signal)) {
      this.movement = found.movement ?? this.movement;
      this.guesses.push(...(found.guesses ?? []));
      this.learn(found.classes ?? []);
      this.draw();
      if (found.done || found.error) progress.textContent = "";
      if (found.error) throw new Error(found.error);
      if (found.done) return;
      progress.textContent = `Guessing… ${percent((found.reached_s ?? 0) / this.recording.duration_s)}`;
    }
    progress.textContent = "Reading stopped early; reload to try again";
  }

  get target() {
    const { time } = this.player;
    if (this.mark === null) return targetAt(this.labels.spans, this.guesses, time);
    return this.mark === time ? null : [Math.min(this.mark, time), Math.max(this.mark, time)];
  }

  /** Changes the target, and moves on to its end unless told to stay. */
  change(spansFor, stay = this.player.playing) {
    const { target, player } = this;
    if (!target) return;
    this.labels.edit(spansFor(this.labels.spans, ...target), player.time);
    this.mark = null;
    player.seek(stay ? player.time : target[1]);
  }

  label(name) {
    this.change((spans, from, to) => replaced(spans, from, to, [[from, to, name]]));
  }

  act(action, shift = false) {
    const { player, labels, lanes } = this;
    const { time } = player;
    const step = (sign) => player.seek(Math.round((time + sign * (shift ? 1 : 0.1)) * 1000) / 1000);
    const edges = () => [...labels.spans, ...this.guesses].flatMap((span) => span.slice(0, 2)).sort((a, b) => a - b);
    const actions = {
      play: () => player.toggle(),
      speed: () => player.nextSpeed(),
      back: () => step(-1),
      forward: () => step(1),
      previous: () => player.seek(edges().findLast((edge) => edge < time) ?? 0),
      next: () => player.seek(edges().find((edge) => edge > time) ?? Infinity),
      start: () => player.seek(0),
      end: () => player.seek(Infinity),
      in: () => lanes.zoom(2, time),
      out: () => lanes.zoom(0.5, time),
      mark: () => (this.mark = this.mark === null ? time : null),
      unmark: () => (this.mark = null),
      name: () => (player.playing && player.toggle(), $("#new-class").focus({ preventScroll: true })),
      accept: () => this.change((spans, from, to) => accepted(spans, this.guesses, from, to)),
      edge: () => labels.edit(boundaryMoved(labels.spans, time), time),
      clear: () => this.change((spans, from, to) => replaced(spans, from, to, []), true),
      undo: () => player.seek((shift ? labels.redo : labels.undo)(time)),
      redo: () => player.seek(labels.redo(time)),
    };
    actions[action]();
    this.draw();
  }

  draw() {
    if (this.signal.aborted) return;
    const { player, labels, guesses, movement, target, mark } = this;
    const { time, duration } = player;
    this.lanes.draw({ time, target: target ?? (mark === null ? null : [mark, mark]), spans: labels.spans, guesses, movement });
    $("#clock").textContent = `${clock(time, 1)} / ${clock(duration, 1)}`;
    $("#scrubber").value = time;
    $("#play span").textContent = player.playing ? "Pause" : "Play";
    $("#speed span").textContent = `${player.speed}×`;
    setTag($("#saved"), labels.state, { saved: "good", "not saved": "bad" }[labels.state]);
    const reviewed = within(labels.spans, 0, duration).reduce((sum, [start, end]) => sum + end - start, 0);
    $("#reviewed").textContent = `${percent(reviewed / duration || 0)} reviewed`;
    $("#target").textContent = target ? `${clock(target[0], 1)} – ${clock(target[1], 1)}` : "move to where the activity ends";

    const named = (absent) => (span) =>
      span ? [swatch(colourOf(span[2])), clipped(span[2]), span[3] ? make("span", { className: "muted" }, percent(span[3])) : ""] : [absent];
    fill($("#labelled"), spanAt(labels.spans, time) ?? null, named("not reviewed"));
    fill($("#guessed"), spanAt(guesses, time) ?? null, named(this.recording.has_model ? "none" : "no model yet"));
    fill($("#classes"), this.classes, (names) => names.map((name, number) => this.#classButton(name, number)));
    fill($("#known"), this.classes, (names) => names.map((value) => make("option", { value })));
    const able = { accept: target && within(guesses, ...target).length, undo: labels.past.length, redo: labels.future.length };
    for (const [action, is] of Object.entries(able)) $(`[data-act=${action}]`).disabled = !is;
  }

  #classButton(name, number) {
    const text = clipped(name === "null" ? "null (other)" : name);
    return make("button", { onclick: () => this.label(name) }, number < 10 ? make("kbd", {}, `${number}`) : "", swatch(colourOf(name)), text);
  }

  /** A label file's reader takes names that differ only in case or a final full stop as one, so we do too. */
  #labelTyped(typed) {
    const key = (name) => name.normalize("NFKC").toLowerCase().replace(/\.+$/, "");
    const name = this.classes.find((known) => key(known) === key(typed)) ?? typed.normalize("NFC");
    if (key(name) === "unreviewed") return this.act("clear");
    this.learn([name]);
    if (this.classes.includes(name)) this.label(name);
    else complain(new Error(`There can be at most ${MAX_CLASSES} classes.`));
    this.draw();
  }

  #listen() {
    const { signal, player, lanes } = this;
    addEventListener("keydown", (event) => this.#pressed(event), { signal });
    addEventListener("resize", () => (player.draw(), this.draw()), { signal });
    $(".editor").onclick = (event) => {
      const button = event.target.closest("button");
      if (button?.dataset.act) this.act(button.dataset.act);
      if (event.detail) button?.blur(); // or Enter would press it again
    };
    $("#naming").onsubmit = (event) => {
      event.preventDefault();
      const typed = $("#new-class").value.trim();
      event.target.reset();
      $("#new-class").blur();
      if (typed) this.#labelTyped(typed);
    };
    Object.assign($("#scrubber"), { max: player.duration, oninput: (event) => player.seek(event.target.valueAsNumber) });
    lanes.canvas.onpointerdown = (event) => {
      lanes.canvas.setPointerCapture(event.pointerId);
      if (event.shiftKey) this.mark ??= player.time;
      player.seek(lanes.timeAt(event.offsetX));
    };
    lanes.canvas.onpointermove = (event) =>
      lanes.canvas.hasPointerCapture(event.pointerId) &&
      player.seek(Math.max(lanes.from, Math.min(lanes.from + lanes.length, lanes.timeAt(event.offsetX))));
  }

  #pressed(event) {
    const key = event.key.toLowerCase();
    if (event.target.matches("input:not([type])")) return key === "escape" && event.target.blur();
    const isForFocused = event.target.matches("button, a") && [" ", "enter"].includes(key);
    const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
    const name = /^\d$/.test(key) && this.classes[key];
    if (isForFocused || isBrowsers || !(name || KEYS[key])) return;
    event.preventDefault();
    // A held key must not label, or accept, what nobody has looked at.
    if (event.repeat && (name || key === "enter")) return;
    if (name) this.label(name);
    else this.act(KEYS[key], event.shiftKey);
  }
}
