// Draws a time axis.

import { getStyleValue } from "./display.js";
import { formatOffset } from "./format.js";

/** @import { Interval } from "./state.js" */

export const AXIS_HEIGHT = 16;
const TICK_SPACING = 90;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Interval} interval in milliseconds
 * @param {Interval} xRange in pixels
 * @param {number} top
 */
export function drawAxis(context, [startMs, endMs], [left, right], top) {
  const scale = (right - left) / (endMs - startMs);
  if (!(scale > 0)) return;
  const power = 10 ** Math.floor(Math.log10(TICK_SPACING / scale));
  const step = power * ([1, 2, 5].find((factor) => factor * power * scale >= TICK_SPACING) ?? 10);
  context.font = "11px system-ui, sans-serif";
  context.fillStyle = getStyleValue("--faint");
  for (let tick = Math.ceil(startMs / step); ; tick++) {
    const x = Math.round(left + (tick * step - startMs) * scale);
    if (x > right - TICK_SPACING / 2) return;
    context.fillRect(x, top, 1, 5);
    context.fillText(formatOffset(tick * step), x + 4, top + 12);
  }
}
