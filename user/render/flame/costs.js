// Weights by function and by line, as `report` computes them. Recursion counts once.

/** @import { Data } from "./data.js" */
/** @import { Series } from "./selection.js" */

/** @typedef {{self: Float64Array, total: Float64Array}} Costs by function */

/** @type {WeakMap<Float64Array, Costs>} */
const costCache = new WeakMap();

/** @type {(data: Data, weights: Float64Array) => Costs} */
export function getFunctionCosts({ functions, functionOfLocation, paths }, weights) {
  const cached = costCache.get(weights);
  if (cached) return cached;
  const { starts, steps, selfFunction } = paths;
  const self = new Float64Array(functions.length);
  const total = new Float64Array(functions.length);
  const lastPath = new Int32Array(functions.length).fill(-1);
  for (let path = 0; path < paths.count; path++) {
    const weight = weights[path];
    if (!weight) continue;
    // The function with the self weight may be one that is in no stack, such as [run queue].
    self[selfFunction[path]] += weight;
    total[selfFunction[path]] += weight;
    lastPath[selfFunction[path]] = path;
    for (let offset = starts[path]; offset < starts[path + 1]; offset++) {
      const func = functionOfLocation[steps[offset]];
      if (lastPath[func] !== path) total[func] += weight;
      lastPath[func] = path;
    }
  }
  costCache.set(weights, { self, total });
  return { self, total };
}

/** Sums of each series over some paths, each of which counts once. */
export class PathSums {
  /** @type {number[]} */
  paths = [];

  /** @param {Series} series */
  constructor(series) {
    this.series = series;
  }

  /** @param {number} path not less than the previous one */
  add(path) {
    if (path !== this.paths[this.paths.length - 1]) this.paths.push(path);
  }

  /** @param {string} name */
  get = (name) => {
    const amounts = this.series[name];
    return this.paths.reduce((sum, path) => sum + amounts[path], 0);
  };
}

/**
 * Calls `visit` for each occurrence of `func` in a selected path, innermost first.
 *
 * @type {(data: Data, series: Series, func: number,
 *   visit: (path: number, offset: number) => void) => void}
 */
function visitOccurrences({ paths, functionOfLocation }, series, func, visit) {
  const { starts, steps } = paths;
  const weights = series.variance ?? series.width;
  for (let path = 0; path < paths.count; path++) {
    if (!weights[path]) continue;
    for (let offset = starts[path + 1] - 1; offset >= starts[path]; offset--)
      if (functionOfLocation[steps[offset]] === func) visit(path, offset);
  }
}

/**
 * Returns the direct callers and callees of `func`, each with the paths that have that call.
 *
 * @type {(data: Data, series: Series, func: number) => Map<number, PathSums>[]}
 */
export function findNeighbors(data, series, func) {
  const { starts, steps } = data.paths;
  /** @type {Map<number, PathSums>[]} */
  const [callers, callees] = [new Map(), new Map()];
  /** @type {(sumsOfFunction: Map<number, PathSums>, path: number, offset: number) => void} */
  const addCall = (sumsOfFunction, path, offset) => {
    const other = data.functionOfLocation[steps[offset]];
    if (other === func) return;
    if (!sumsOfFunction.has(other)) sumsOfFunction.set(other, new PathSums(series));
    sumsOfFunction.get(other)?.add(path);
  };
  visitOccurrences(data, series, func, (path, offset) => {
    if (offset > starts[path]) addCall(callers, path, offset - 1);
    if (offset + 1 < starts[path + 1]) addCall(callees, path, offset + 1);
  });
  return [callers, callees];
}

/**
 * @typedef {{file: string, line: number, self: PathSums, total: PathSums}} LineCost
 * @type {(data: Data, series: Series, func: number) => LineCost[]}
 */
export function getLineCosts(data, series, func) {
  /** @type {Map<string, LineCost>} */
  const costOfLine = new Map();
  /** @type {LineCost[]} */
  const costOfLocation = [];
  /** @param {number} location */
  const addLine = (location) => {
    const { file, line } = data.locations[location];
    const key = `${line}:${file}`;
    const cost = costOfLine.get(key) ?? {
      file,
      line,
      self: new PathSums(series),
      total: new PathSums(series),
    };
    costOfLine.set(key, cost);
    return cost;
  };
  let previousPath = -1;
  visitOccurrences(data, series, func, (path, offset) => {
    const location = data.paths.steps[offset];
    costOfLocation[location] ??= addLine(location);
    costOfLocation[location].total.add(path);
    if (path !== previousPath && data.paths.selfFunction[path] === func)
      costOfLocation[location].self.add(path);
    previousPath = path;
  });
  return [...costOfLine.values()];
}
