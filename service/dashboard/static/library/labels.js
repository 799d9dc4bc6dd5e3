// A recording's labels: their history, and saving after every change.

import { json } from "../api.js";
import { complain } from "../page.js";

const UNDO_STEPS = 1000;
const unsaved = new Set();
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

export class Labels {
  past = [];
  future = [];
  /** `saved`, `saving` or `not saved` */
  state = "saved";

  constructor(path, { spans, revision }, onChange) {
    Object.assign(this, { path, spans, revision, onChange });
  }

  /** `time` is where the playhead was, which undoing returns to. */
  edit(spans, time) {
    if (JSON.stringify(spans) === JSON.stringify(this.spans)) return;
    this.past = [...this.past.slice(1 - UNDO_STEPS), { spans: this.spans, time }];
    this.future = [];
    this.#become(spans);
  }

  undo = (time) => this.#travel(this.past, this.future, time);
  redo = (time) => this.#travel(this.future, this.past, time);

  #travel(from, to, time) {
    const step = from.pop();
    if (!step) return time;
    to.push({ spans: this.spans, time });
    this.#become(step.spans);
    return step.time;
  }

  #become(spans) {
    this.spans = spans;
    if (this.state !== "saving") this.#save();
  }

  /** One request at a time, each with all the labels, so the next change also makes up for a failure. */
  async #save() {
    this.state = "saving";
    unsaved.add(this);
    try {
      for (let sent; sent !== this.spans; ) {
        sent = this.spans;
        const body = { spans: sent, revision: this.revision };
        this.revision = (await json(`${this.path}/labels`, { method: "PUT", body })).revision;
      }
      this.state = "saved";
      unsaved.delete(this);
    } catch (error) {
      this.state = "not saved";
      complain(error);
    }
    this.onChange();
  }
}
