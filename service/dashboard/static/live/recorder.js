// The Record button, in the header of every view.

import { json } from "../api.js";
import { $, clock, complain } from "../page.js";

const POLL_MS = 1000;

export function attachRecorder() {
  let running = null;

  async function refresh() {
    running = await json("recorder");
    const { elapsed_s, trouble, lost } = running ?? {};
    const progress = elapsed_s === null ? "Starting…" : `Recording ${clock(elapsed_s)}${lost ? `, ${lost} messages lost` : ""}`;
    $("#recorder-state").textContent = running ? trouble || progress : "";
    Object.assign($("#record"), { textContent: running ? "Stop" : "Record", className: running ? "on" : "" });
    $("#subject").hidden = Boolean(running);
  }

  $("#recorder").hidden = false;
  $("#recorder").onsubmit = async (event) => {
    event.preventDefault();
    $("#record").disabled = true;
    try {
      if (running) {
        const { name } = await json("recorder", { method: "DELETE" });
        if (name) location.hash = `recordings/${encodeURIComponent(name)}`;
      } else {
        await json("recorder", { method: "POST", body: { subject: $("#subject").value.trim() || null } });
      }
      await refresh();
    } catch (error) {
      complain(error);
    }
    $("#record").blur();
    $("#record").disabled = false;
  };
  const poll = () => document.hidden || refresh().catch(() => ($("#recorder-state").textContent = ""));
  poll();
  setInterval(poll, POLL_MS);
}
