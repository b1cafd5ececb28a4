// Derives what the views show from the data and the state. Each part is recomputed only when its
// inputs change.

import { parseBins } from "./bins.js";
import { Palette } from "./colors.js";
import { getUnit } from "./format.js";
import { findMatches } from "./search.js";
import { selectDifference, selectSamples } from "./selection.js";
import { parseThreads } from "./state.js";
import { Tree } from "./tree.js";

/** @import { Data } from "./data.js" */
/** @import { Matches } from "./search.js" */
/** @import { Series } from "./selection.js" */
/** @import { Interval, State } from "./state.js" */

/** @typedef {ReturnType<ModelBuilder["build"]>} Model */

/** Holds the result of the last computation. */
export class Memo {
  /** @type {unknown[] | null} */
  inputs = null;
  /** @type {unknown} */
  result;

  /** @type {<T>(inputs: unknown[], compute: () => T) => T} */
  get(inputs, compute) {
    if (!this.inputs || inputs.some((input, index) => input !== this.inputs?.[index]))
      this.result = compute();
    this.inputs = inputs;
    return /** @type {ReturnType<typeof compute>} */ (this.result);
  }
}

/** @type {(data: Data, query: string) => {matches: Matches | null, searchError: string}} */
function runSearch(data, query) {
  try {
    return { matches: query ? findMatches(data, query) : null, searchError: "" };
  } catch {
    return { matches: null, searchError: `Invalid regular expression: ${query}` };
  }
}

export class ModelBuilder {
  memos = { filter: new Memo(), selection: new Memo(), search: new Memo(), palette: new Memo() };
  /** @type {Map<string, Tree>} */
  trees = new Map();

  /** @param {Data} data */
  constructor(data) {
    this.data = data;
  }

  /** @type {(frames: string, inverted: boolean, series: Series) => Tree} */
  getTree(frames, inverted, series) {
    const key = `${frames} ${inverted}`;
    const tree =
      this.trees.get(key) ?? new Tree(this.data, this.data.paths.inFrameSet[frames], inverted);
    this.trees.set(key, tree);
    tree.setSeries(series);
    return tree;
  }

  /** @param {State} state */
  build(state) {
    const { data, memos } = this;
    const { measures, paths, isDifference } = data;
    const measure =
      measures.find(({ name }) => name === state.measure) ??
      measures.filter(({ types }) => types === data.initialTypes)[0];
    const frames = Object.hasOwn(paths.inFrameSet, state.frames) ? state.frames : "all";
    const filter = memos.filter.get([measure, frames, state.threads], () => ({
      measure,
      pathMap: paths.inFrameSet[frames],
      threads: parseThreads(isDifference ? "" : state.threads, data.threads.length),
    }));
    // A comparison of recordings has the earlier in bin 0 and the later in bin 1.
    const range = parseBins(data, isDifference ? "1-2" : state.range);
    const baseline = parseBins(data, isDifference ? "0-1" : state.baseline);
    /** @type {{series: Series, ofThread: Float64Array}} */
    const selection = memos.selection.get([filter, `${range} ${baseline}`, state.widths], () =>
      range && baseline
        ? selectDifference(data, { ...filter, range }, baseline, state.widths)
        : selectSamples(data, { ...filter, range }),
    );
    const isDark =
      state.theme === "dark" ||
      (state.theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
    const query = state.search.trim();
    return {
      data,
      state,
      frames,
      filter,
      range,
      baseline,
      isComparison: Boolean(range && baseline),
      ...selection,
      ...memos.search.get([query], () => runSearch(data, query)),
      unit: getUnit(measure),
      palette: memos.palette.get([isDark], () => new Palette(data, isDark)),
      /** Sums series `name` over the paths for which `isIncluded` is nonzero, or over all. */
      getSum: (/** @type {string} */ name, isIncluded = /** @type {Uint8Array | null} */ (null)) =>
        selection.series[name].reduce(
          (sum, amount, path) => (!isIncluded || isIncluded[path] ? sum + amount : sum),
          0,
        ),
      getTree: () => this.getTree(frames, state.direction === "up", selection.series),
    };
  }
}
