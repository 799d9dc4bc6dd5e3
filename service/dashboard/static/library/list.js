import { json } from "../api.js";
import { $, clock, make, setTag, showView } from "../page.js";

export async function showList(folder, signal) {
  const { recordings, total } = await json("recordings", { signal });
  showView("list");
  $("#folder").textContent = total > recordings.length ? `The newest ${recordings.length} of ${total} in ${folder}` : folder;
  $(total ? "table" : ".empty").hidden = false;
  $("tbody").append(...recordings.map(row));
}

function row({ name, error, subject, simulated, modified_s, size_bytes, reviewed_s }) {
  if (error) return make("tr", {}, make("td", {}, name), make("td", { colSpan: 4, className: "fault" }, error));
  const link = make("a", { href: `#recordings/${encodeURIComponent(name)}` }, name);
  const saved = new Date(modified_s * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return make(
    "tr",
    {},
    make("td", {}, link, simulated ? setTag(make("span"), "simulated", "warn") : ""),
    make("td", {}, subject ?? ""),
    make("td", {}, saved),
    make("td", { className: "number" }, `${(size_bytes / 1e6).toFixed(1)} MB`),
    make("td", { className: "number" }, reviewed_s ? clock(reviewed_s) : setTag(make("span"), "to label")),
  );
}
