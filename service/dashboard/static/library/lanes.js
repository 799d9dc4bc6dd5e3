// The editor's timeline: labels, guesses and each utensil's movement, under one ruler.

import { clock } from "../page.js";
import { ACCENT, INK, LINE, MUTED, box, drawSpans, surface, write } from "../paint.js";

const LEFT = 120;
const [RULER, LANE, ROW, GAP] = [22, 30, 20, 4];
const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];
const [NARROWEST_S, OPENING_S] = [5, 180];
const FULL_LEVEL = 100; // hundredths of g

export class Lanes {
  from = 0;

  constructor(canvas, { duration_s, utensils, has_model }) {
    Object.assign(this, { canvas, duration: duration_s, utensils, hasModel: has_model });
    this.length = Math.max(NARROWEST_S, Math.min(duration_s, OPENING_S));
    canvas.style.height = `${RULER + (LANE + GAP) * (has_model ? 2 : 1) + ROW * utensils.length}px`;
  }

  timeAt(x) {
    return Math.round((this.from + ((x - LEFT) / (this.canvas.clientWidth - LEFT)) * this.length) * 100) / 100;
  }

  zoom(factor, around) {
    const length = Math.max(NARROWEST_S, Math.min(this.duration, this.length / factor));
    this.from = around - ((around - this.from) * length) / this.length;
    this.length = length;
  }

  draw({ time, target, spans, guesses, movement }) {
    if (time < this.from || time > this.from + this.length) this.from = time - this.length / 4;
    this.from = Math.max(0, Math.min(this.from, this.duration - this.length));
    const { pen, width, height } = surface(this.canvas);
    const xOf = (moment) => LEFT + ((moment - this.from) / this.length) * (width - LEFT);
    this.#ruler(pen, xOf, width, height);

    let top = RULER;
    for (const [name, lane] of [["Labels", spans], ["Model's guesses", guesses]].slice(0, this.hasModel ? 2 : 1)) {
      write(pen, name, INK, 0, top + LANE / 2);
      pen.globalAlpha = lane === guesses ? 0.7 : 1;
      drawSpans(pen, lane, xOf, { left: LEFT, right: width, top, height: LANE });
      pen.globalAlpha = 1;
      top += LANE + GAP;
    }
    for (const name of this.utensils) {
      write(pen, name, MUTED, 0, top + ROW / 2, LEFT - 8);
      box(pen, LINE, LEFT, top + ROW / 2, width - LEFT, 1);
      if (movement) this.#movement(pen, movement.levels[name], movement.step_s, top + ROW / 2, width);
      top += ROW;
    }

    if (target) {
      const [from, to] = [Math.max(LEFT, xOf(target[0])), Math.min(width, xOf(target[1]))];
      box(pen, `${ACCENT}14`, from, RULER + LANE, to - from, height);
      Object.assign(pen, { strokeStyle: ACCENT, lineWidth: 2 });
      pen.strokeRect(from, RULER, to - from, LANE);
    }
    const x = Math.min(width - 1, xOf(time));
    box(pen, INK, x - 1, RULER - 6, 2, height);
    box(pen, INK, x - 4, RULER - 9, 8, 8, 4);
  }

  #ruler(pen, xOf, width, height) {
    const step = TICKS_S.find((seconds) => xOf(seconds) - xOf(0) > 70) ?? TICKS_S.at(-1);
    for (let tick = Math.ceil(this.from / step) * step; xOf(tick) < width; tick += step) {
      box(pen, LINE, xOf(tick), 2, 1, height);
      write(pen, clock(tick), MUTED, xOf(tick) + 5, 8, width - xOf(tick) - 5);
    }
  }

  /** The strongest level under each pixel, on a square-root scale so that gentle handling shows. */
  #movement(pen, levels, step_s, middle, width) {
    const stepAt = (x) => Math.floor((this.from + ((x - LEFT) / (width - LEFT)) * this.length) / step_s);
    pen.fillStyle = "#7d8a9b";
    for (let x = LEFT; x < width; x++) {
      const level = Math.max(0, ...levels.slice(stepAt(x), Math.max(stepAt(x) + 1, stepAt(x + 1))));
      const reach = Math.sqrt(Math.min(1, level / FULL_LEVEL)) * (ROW / 2 - 1);
      if (level) pen.fillRect(x, middle + 0.5 - reach, 1, 2 * reach);
    }
  }
}
