// The content of the tooltips in the timeline of threads.

import { describeBins } from "./bins.js";
import { NS_PER_MS } from "./data.js";
import { formatDuration, formatOffset } from "./format.js";

/** @import { Data, Slice } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { TooltipRows } from "./tooltip.js" */

const MAX_STACK_ROWS = 6;

/** @type {(data: Data, waitKind: number) => string} */
export const getStateName = (data, waitKind) => (waitKind ? data.waitKinds[waitKind] : "running");

/** @type {(data: Data, thread: number) => string} */
export const getThreadLabel = ({ threads }, thread) =>
  `${threads[thread].name} ${threads[thread].tid || ""}`.trim();

/**
 * Returns the innermost functions of `path` from its call site on, leaf first. By default it omits
 * the kernel and runtime internals.
 *
 * @type {(model: Model, label: string, path: number) => TooltipRows}
 */
function getStackRows({ data, frames }, label, path) {
  const { starts, steps, inFrameSet } = data.paths;
  const shown = inFrameSet[frames === "all" ? "language" : frames][path];
  const ids = [...steps.subarray(starts[shown], starts[shown + 1])].map(
    (location) => data.functionOfLocation[location],
  );
  return ids
    .slice(0, ids.lastIndexOf(data.paths.selfFunction[shown]) + 1 || ids.length)
    .map((id) => data.functions[id])
    .filter(({ kind }) => kind !== "process" && kind !== "wait")
    .reverse()
    .slice(0, MAX_STACK_ROWS)
    .map(({ shortName }, index) => [index ? "" : label, shortName]);
}

/** @type {(data: Data, slice: Slice) => string} */
export function getSliceName({ paths, functions, waitKinds }, { path, name }) {
  if (path < 0) return name;
  return `${waitKinds[paths.waitKind[path]]}: ${functions[paths.selfFunction[path]].shortName}`;
}

/** @type {(model: Model, slice: Slice) => {heading: string, rows: TooltipRows}} */
export function describeSlice(model, slice) {
  const { data } = model;
  /** @type {TooltipRows} */
  const rows = [
    ["Duration", formatDuration(slice.durationMs * NS_PER_MS)],
    ["Start", formatOffset(slice.startMs)],
    ["Thread", getThreadLabel(data, slice.thread)],
    ...(slice.path < 0 ? [] : getStackRows(model, "Stack", slice.path)),
  ];
  if (slice.wakerThread >= 0) rows.push(["Woken by", getThreadLabel(data, slice.wakerThread)]);
  else if (slice.wakerKind) rows.push(["Woken by", slice.wakerKind]);
  if (slice.wakerPath >= 0) rows.push(...getStackRows(model, "Waker's stack", slice.wakerPath));
  return { heading: getSliceName(data, slice), rows };
}

/**
 * @param {Model} model
 * @param {number} thread
 * @param {number} bin
 * @param {Float64Array} weights by kind of wait
 */
export function describeBin({ data, unit, filter }, thread, bin, weights) {
  const runningName =
    filter.measure.unit === "nanoseconds" ? "running" : filter.measure.description;
  /** @type {TooltipRows} */
  const rows = [["Time", describeBins(data, [bin, bin + 1])]];
  for (const [waitKind, weight] of weights.entries())
    if (weight)
      rows.push([waitKind ? getStateName(data, waitKind) : runningName, unit.format(weight)]);
  return { heading: getThreadLabel(data, thread), rows };
}
