// The live view. It listens only while it is on screen.

import { Locked, json, lines } from "../api.js";
import { $, complain, showView } from "../page.js";
import { ActivityPanel } from "./activity.js";
import { CameraPanel } from "./camera.js";
import { showHealth } from "./health.js";
import { showRecipe } from "./recipe.js";
import { TracesPanel } from "./traces.js";

const [STATE_MS, RETRY_MS] = [500, 1000];
const SILENCE_MS = 5000;
const NOTHING = { samples: [], disconnected: true };
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function showLive(signal) {
  showView("live");
  const [camera, activity, traces] = [new CameraPanel(), new ActivityPanel(), new TracesPanel()];
  let state = null;

  function showState(newer) {
    if (signal.aborted) return;
    state = newer;
    showRecipe(state, command);
    Object.assign($("#pause"), { textContent: state?.camera_paused ? "Resume" : "Pause", disabled: !state });
  }
  const command = (command, name) => json("state", { method: "POST", body: { command, name } }).then(showState, complain);
  $("#pause").onclick = () => command(state.camera_paused ? "resume_camera" : "pause_camera");

  function show(snapshot) {
    if (signal.aborted) return;
    activity.show(snapshot, state);
    traces.show(snapshot);
    showHealth(snapshot);
    return camera.show(snapshot, state);
  }

  async function watch() {
    const leaving = new AbortController();
    let watchdog = setTimeout(() => leaving.abort(), SILENCE_MS);
    try {
      for await (const snapshot of lines("live", AbortSignal.any([signal, leaving.signal]))) {
        if (document.hidden) break;
        clearTimeout(watchdog);
        watchdog = setTimeout(() => leaving.abort(), SILENCE_MS);
        await show(snapshot);
      }
    } finally {
      leaving.abort();
    }
  }

  async function repeat(work, ms, onError) {
    for (; !signal.aborted; await sleep(ms)) {
      if (!document.hidden) await work().catch((error) => (error instanceof Locked ? Promise.reject(error) : onError(error)));
    }
  }
  await Promise.all([
    repeat(() => json("state", { signal }).then(showState), STATE_MS, () => showState(null)),
    repeat(() => watch().then(() => show(NOTHING)), RETRY_MS, (error) => show({ ...NOTHING, cause: error.name === "AbortError" ? "" : error.message })),
  ]);
}
