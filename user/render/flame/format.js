// Formats numbers and names.

/** @import { Func, Measure } from "./data.js" */
/** @import { Change } from "./selection.js" */

/** @typedef {{format: (weight: number) => string, name: string}} Unit */

const COUNT_FORMAT = new Intl.NumberFormat("en-US");

/** @param {number} count */
export const formatCount = (count) => COUNT_FORMAT.format(Math.round(count));

/** @type {(count: number, noun: string) => string} */
export const formatPlural = (count, noun) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(count: number, large: string, small: string) => string} */
const formatSexagesimal = (count, large, small) =>
  `${Math.floor(count / 60)}${large} ${String(count % 60).padStart(2, "0")}${small}`;

/** @param {number} value */
const formatScaled = (value) => (value < 99.95 ? value.toPrecision(3) : formatCount(value));

/** @param {number} ns */
export function formatDuration(ns) {
  const seconds = Math.round(ns / 1e9);
  if (seconds >= 3600) return formatSexagesimal(Math.round(seconds / 60), "h", "m");
  if (seconds >= 120) return formatSexagesimal(seconds, "m", "s");
  if (ns < 1000) return ns ? `${Math.round(ns)} ns` : "0 s";
  const exponent = Math.min(Math.floor(Math.log10(ns) / 3), 3);
  return `${formatScaled(ns / 1000 ** exponent)} ${["µs", "ms", "s"][exponent - 1]}`;
}

/**
 * Formats a time since the start of the recording.
 *
 * @param {number} ms
 */
export const formatOffset = (ms) => `${Number((ms / 1000).toFixed(6))} s`;

/** @type {(part: number, total: number) => string} */
export function formatShare(part, total) {
  const percent = total ? (100 * part) / total : 0;
  if (percent > 0 && percent < 0.01) return "<0.01%";
  return `${percent && percent < 1 ? percent.toPrecision(2) : percent.toFixed(1)}%`;
}

/** @param {number} bytes */
function formatSize(bytes) {
  const exponent = Math.min(Math.floor(Math.log2(bytes) / 10), 3);
  if (!(exponent > 0)) return `${formatCount(bytes)} B`;
  return `${formatScaled(bytes / 1024 ** exponent)} ${"KMG"[exponent - 1]}iB`;
}

/** @type {(measure: Measure) => Unit} */
export function getUnit({ unit, subject }) {
  const format = { nanoseconds: formatDuration, bytes: formatSize }[unit] ?? formatCount;
  return { format, name: subject };
}

/** @type {(unit: Unit, change: Change) => string} */
export function formatChange(unit, { before, after, isNoise }) {
  if (before === after) return "no change";
  const sign = after > before ? "+" : "−";
  const size = Math.abs(after - before);
  const relative = before && after ? sign + formatShare(size, before) : after ? "new" : "gone";
  return `${sign}${unit.format(size)} (${relative})${isNoise ? ", within noise" : ""}`;
}

/** @type {(func: Func, name?: string) => string} */
export const formatFunction = (func, name = func.name) =>
  func.qualifier ? `${name} [${func.qualifier}]` : name;
