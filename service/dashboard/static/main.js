// Chooses the view. Each one stops its own work when its signal is aborted.

import { Locked, json, takeToken } from "./api.js";
import { showEditor } from "./library/editor.js";
import { showList } from "./library/list.js";
import { showLive } from "./live/live.js";
import { attachRecorder } from "./live/recorder.js";
import { $, complain, setTag, showView } from "./page.js";

let about;
let leaving = new AbortController();

async function introduce() {
  about = await json("about");
  $("nav").hidden = false;
  $("#live-tab").hidden = !about.origin;
  if (about.origin) {
    $("#kitchen").textContent = about.name === about.origin ? "" : about.name;
    setTag($("#origin"), about.origin, about.origin === "live" ? "good" : "warn").hidden = false;
    attachRecorder();
  }
}

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  $("#notice").hidden = true;
  takeToken();
  try {
    if (!about) await introduce();
    const [section, name] = location.hash.slice(1).split("/");
    const isLive = Boolean(about.origin) && section !== "recordings";
    $("#live-tab").ariaCurrent = isLive;
    $("#recordings-tab").ariaCurrent = !isLive;
    if (isLive) await showLive(signal);
    else if (name) await showEditor(decodeURIComponent(name), signal);
    else await showList(about.folder, signal);
  } catch (error) {
    if (error instanceof Locked) showView("locked");
    else complain(error);
  }
}

$("#notice button").onclick = () => ($("#notice").hidden = true);
addEventListener("hashchange", route);
route();
