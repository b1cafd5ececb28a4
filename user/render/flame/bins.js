// Converts between time bins and milliseconds since the start of the recording.

import { clamp } from "./display.js";
import { formatOffset } from "./format.js";
import { formatInterval, parseInterval } from "./state.js";

/** @import { Data } from "./data.js" */
/** @import { Interval } from "./state.js" */

/** @type {(data: Data, bin: number) => number} */
export const getBinStartMs = ({ binMs, leadMs, lengthMs }, bin) =>
  clamp(bin * binMs - leadMs, 0, lengthMs);

/** @type {(data: Data, ms: number) => number} */
export const findBin = ({ binMs, binCount, leadMs }, ms) =>
  clamp(Math.floor((ms + leadMs) / binMs), 0, binCount - 1);

/** @type {(data: Data, bins: Interval) => Interval} */
export const convertBinsToMs = (data, [first, end]) => [
  getBinStartMs(data, first),
  getBinStartMs(data, end),
];

/**
 * Returns the bins that the interval in `text` touches.
 *
 * @type {(data: Data, text: string) => Interval | null}
 */
export function parseBins(data, text) {
  const interval = parseInterval(text);
  return interval && [findBin(data, interval[0]), findBin(data, interval[1] - 1e-6) + 1];
}

/** @type {(data: Data, bins: Interval) => string} */
export const formatBins = (data, bins) => formatInterval(convertBinsToMs(data, bins));

/** @type {(data: Data, bins: Interval) => string} */
export const describeBins = (data, bins) =>
  convertBinsToMs(data, bins).map(formatOffset).join(" to ");
