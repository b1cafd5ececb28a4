// Aggregates the cells that match the selected measure, frames, threads and time range.

import { convertBinsToMs } from "./bins.js";
import { NS_PER_MS } from "./data.js";

/** @import { Data, Measure } from "./data.js" */
/** @import { Interval } from "./state.js" */

/**
 * @typedef {object} Filter
 * @property {Measure} measure
 * @property {Uint32Array} pathMap one of `inFrameSet`
 * @property {Uint8Array} threads
 * @property {Interval | null} range of bins
 *
 * @typedef {Record<string, Float64Array>} Series
 * Weights by path. It has `width`, and either `count`, or `before`, `after` and `variance`.
 *
 * @typedef {ReturnType<typeof computeChange>} Change
 */

const NOISE_DEVIATIONS = 3;

/** @type {(types: number, type: number) => number} */
export const hasType = (types, type) => (types >>> type) & 1;

/**
 * Returns the measures that have samples of each of their types, on both sides of a comparison.
 *
 * @param {Data} data
 */
export function listSampledMeasures({ cells, measures, isDifference }) {
  const sampled = isDifference ? [0, 0] : [0];
  for (let i = 0; i < cells.length; i++) {
    sampled[isDifference ? cells.bin[i] : 0] |= 1 << cells.type[i];
  }
  return measures.filter(({ types }) => sampled.every((side) => !(types & ~side)));
}

/**
 * Returns weights by path, and by thread. The latter ignore `threads`.
 *
 * @param {Data} data
 * @param {Filter} filter
 */
export function selectSamples({ cells, paths, binCount }, { measure, pathMap, threads, range }) {
  const [firstBin, endBin] = range ?? [0, binCount];
  const width = new Float64Array(paths.count);
  const count = new Float64Array(paths.count);
  const ofThread = new Float64Array(threads.length);
  for (let i = 0; i < cells.length; i++) {
    if (!hasType(measure.types, cells.type[i])) continue;
    if (cells.bin[i] < firstBin || cells.bin[i] >= endBin) continue;
    ofThread[cells.thread[i]] += cells.weight[i];
    if (!threads[cells.thread[i]]) continue;
    width[pathMap[cells.path[i]]] += cells.weight[i];
    count[pathMap[cells.path[i]]] += cells.count[i];
  }
  return { series: { width, count }, ofThread };
}

/**
 * Returns the mean weight of the samples of `type` in `bins`.
 *
 * @type {(data: Data, type: number, bins: Interval) => number}
 */
function getSampleWeight({ cells, period }, type, [firstBin, endBin]) {
  if (type < 0) return NS_PER_MS;
  let weight = 0;
  let count = 0;
  for (let i = 0; i < cells.length; i++) {
    if (cells.bin[i] < firstBin || cells.bin[i] >= endBin || cells.type[i] !== type) continue;
    weight += cells.weight[i];
    count += cells.count[i];
  }
  return count ? weight / count : Math.max(type ? 0 : period, 1);
}

/**
 * Returns the factor that scales the weights of `baseline` to the length of `range`.
 *
 * @type {(data: Data, baseline: Interval, range: Interval) => number}
 */
export function getBaselineScale(data, baseline, range) {
  const [before, after] = [baseline, range].map((bins) => convertBinsToMs(data, bins));
  return (after[1] - after[0]) / (before[1] - before[0]);
}

/**
 * Compares two ranges of bins. The variance is that of diff's table, so that the two agree on what
 * is noise. `widths` selects the series that becomes `width`.
 *
 * @type {(data: Data, filter: Filter & {range: Interval}, baseline: Interval, widths: string) =>
 *   {series: Series, ofThread: Float64Array}}
 */
export function selectDifference(data, filter, baseline, widths) {
  const scale = getBaselineScale(data, baseline, filter.range);
  const { series, ofThread } = selectSamples(data, filter);
  const after = series.width;
  const before = selectSamples(data, { ...filter, range: baseline }).series.width.map(
    (weight) => weight * scale,
  );
  const [earlier, later] = [baseline, filter.range].map((bins) =>
    getSampleWeight(data, filter.measure.resolutionType, bins),
  );
  const variance = before.map((weight, path) => weight * later + after[path] * earlier * scale);
  const both = before.map((weight, path) => weight + after[path]);
  const width = widths === "before" ? before : widths === "after" ? after : both;
  return { series: { width, before, after, variance }, ofThread };
}

/** @param {(name: string) => number} getSum returns a sum over one series */
export function computeChange(getSum) {
  const before = getSum("before");
  const after = getSum("after");
  const noise = NOISE_DEVIATIONS * Math.sqrt(Math.max(getSum("variance"), 0));
  return { before, after, noise, isNoise: Math.abs(after - before) <= noise };
}
