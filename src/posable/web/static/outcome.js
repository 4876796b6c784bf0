/** @import { Command, DragStatus } from "./protocol.js" */

const NOTICEABLE = 8; // in pixels of the screen
const LEAST_ZOOM_REACHED = 0.4; // of what was asked for

/**
 * Returns the sentences that tell the user where a drag fell short, and how far a region changed.
 * @param {DragStatus} drag
 * @param {Command} asked  the command that began it
 * @param {number} screenScale  the pixels of the screen in one of the picture
 */
export function describeOutcome(drag, asked, screenScale) {
  const miss = Math.round(drag.worst_error * screenScale);
  const drift = Math.round(drag.worst_pin_drift * screenScale);
  const sentences = [];
  if (asked.type === "zoom" || (asked.type === "grab" && asked.action === "Zoom")) {
    const isShort = asked.type === "zoom" && (drag.scale - 1) / (asked.factor - 1) < LEAST_ZOOM_REACHED;
    if (isShort || !drag.has_moved) sentences.push("The model cannot zoom any further. To look closer, choose View.");
  } else {
    if (asked.type === "transform") sentences.push(`Scaled ${drag.scale.toFixed(2)} times and turned ${drag.angle.toFixed(1)}°.`);
    if (miss > NOTICEABLE) sentences.push(`${drag.points.length > 1 ? "One point" : "It"} stopped ${miss} px from its target.`);
  }
  if (drift > NOTICEABLE) sentences.push(`A pin gave way by ${drift} px.`);
  return sentences.join(" ");
}
