// The picture, with tracks, the similarity map and utensils drawn over it.

import { $, fill, make } from "../page.js";
import { INK, box, drawPicture, surface, write } from "../paint.js";

const FAINTEST = 10; // per cent

export class CameraPanel {
  async show({ frame, tracks, utensils, health, disconnected, cause }, state) {
    const [canvas, blind, choice, scale] = ["#picture", "#blind", "#similar", "#scale-name"].map($);
    const [withTracks, withUtensils] = [$("#show-tracks").checked, $("#show-utensils").checked];
    const places = Object.entries(utensils?.utensils ?? {});
    if (utensils) fill(choice, places.map(([name]) => name), options);
    choice.hidden = choice.length < 3;
    const mapped = places.filter(([name, { in_use }]) => choice.value === `=${name}` || (choice.value === "used" && in_use));
    scale.textContent = frame && mapped.length ? `Moves like ${mapped.map(([name]) => name).join(" or ")}` : "";
    if (!frame || state?.camera_paused) {
      blind.textContent = disconnected ? cause || "Not connected" : reason(health, state);
      surface(canvas);
      return;
    }

    const picture = await createImageBitmap(new Blob([Uint8Array.from(atob(frame.jpeg), (letter) => letter.charCodeAt(0))]));
    blind.textContent = "";
    const screen = surface(canvas);
    const { left, top, width } = drawPicture(screen, picture);
    picture.close();
    const place = ([x, y]) => [left + (x * width) / frame.width_px, top + (y * width) / frame.width_px];
    if (tracks) drawSimilarity(screen.pen, tracks, mapped.map(([name]) => name), place);
    if (tracks && withTracks) drawTracks(screen.pen, tracks, place);
    if (withUtensils) drawUtensils(screen, places, place);
  }
}

const options = (names) => [
  make("option", { value: "used" }, "Similarity: in use"),
  ...names.map((name) => make("option", { value: `=${name}` }, `Similarity: ${name}`)),
  make("option", { value: "none" }, "No similarity map"),
];

function reason(health, state) {
  if (state?.camera_paused) return "The camera is paused";
  return health?.camera === "unused" ? "This kitchen has no camera" : "Waiting for the camera";
}

function drawTracks(pen, { paths }, place) {
  Object.assign(pen, { strokeStyle: "#19d68cd0", lineWidth: 1, lineJoin: "round" });
  pen.beginPath();
  for (const path of paths) path.forEach((point, step) => pen[step ? "lineTo" : "moveTo"](...place(point)));
  pen.stroke();
}

function drawSimilarity(pen, { heads, similarity }, names, place) {
  const spots = heads.map((head, track) => [Math.max(0, ...names.map((name) => similarity[name]?.[track] ?? 0)), head]);
  for (const [level, head] of spots.filter(([level]) => level >= FAINTEST).sort((a, b) => a[0] - b[0])) {
    const [x, y] = place(head);
    box(pen, `hsl(${280 + 1.3 * level} 95% 55% / ${0.15 + level / 140})`, x - 6, y - 6, 12, 12, 6);
  }
}

/** A bold ring while in use, and a faint one where it was left. */
function drawUtensils({ pen, width }, places, place) {
  for (const [name, { in_use, x_px, y_px }] of places.toSorted((a, b) => a[1].in_use - b[1].in_use)) {
    if (x_px === null) continue;
    const [x, y] = place([x_px, y_px]);
    for (const [strokeStyle, extra] of [["#0008", 2], ["#fff", 0]]) {
      Object.assign(pen, { strokeStyle, lineWidth: (in_use ? 3 : 1) + extra });
      pen.beginPath();
      pen.arc(x, y, in_use ? 14 : 7, 0, 2 * Math.PI);
      pen.stroke();
    }
    const length = pen.measureText(name).width + 12;
    const gap = in_use ? 20 : 12;
    const left = x + gap + length > width ? x - gap - length : x + gap;
    box(pen, in_use ? "#fff" : "#161c24a0", left, y - 10, length, 20, 5);
    write(pen, name, in_use ? INK : "#fff", left + 6, y + 1);
  }
}
