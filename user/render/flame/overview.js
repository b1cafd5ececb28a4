// The chart of weight over time, which selects a range of bins. It is a bar chart, or for a long
// recording a heat map in which time runs down each column.

import { AXIS_HEIGHT, drawAxis } from "./axis.js";
import { findBin, formatBins, getBinStartMs } from "./bins.js";
import { addDragListener, clamp, getCanvas, getStyleValue, prepareCanvas } from "./display.js";
import { Memo } from "./model.js";
import { hasType } from "./selection.js";

/** @import { Point } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @import { Interval, SetState } from "./state.js" */

const MAX_BARS = 512;
const HEAT_MAP_ROWS = 16;
const KEY_STEPS = 32;

/**
 * Returns weights by bin, for all times.
 *
 * @param {Model} model
 */
function sumBins({ data, filter, matches }) {
  const { cells, paths, binCount } = data;
  const [total, running, matched] = [0, 1, 2].map(() => new Float64Array(binCount));
  for (let i = 0; i < cells.length; i++) {
    if (!hasType(filter.measure.types, cells.type[i]) || !filter.threads[cells.thread[i]]) continue;
    total[cells.bin[i]] += cells.weight[i];
    if (!paths.waitKind[cells.path[i]]) running[cells.bin[i]] += cells.weight[i];
    if (matches?.ofPath[filter.pathMap[cells.path[i]]]) matched[cells.bin[i]] += cells.weight[i];
  }
  return { total, running, matched };
}

export class Overview {
  canvas = getCanvas("overview");
  memo = new Memo();
  // Of the chart without its axis, at the last drawing.
  width = 0;
  height = 0;

  /**
   * @param {Model} model
   * @param {SetState} setState
   */
  constructor(model, setState) {
    this.model = model;
    this.data = model.data;
    this.setState = setState;
    this.rowCount = model.data.binCount > MAX_BARS ? HEAT_MAP_ROWS : 1;
    this.canvas.classList.toggle("heat-map", this.rowCount > 1);
    addDragListener(
      this.canvas,
      (start, end) => {
        const bins = [this.findBinAt(start), this.findBinAt(end)];
        this.selectBins([Math.min(...bins), Math.max(...bins) + 1]);
      },
      () => setState({ range: "", window: "" }),
    );
    this.canvas.addEventListener("keydown", (event) => {
      if (!event.key.startsWith("Arrow")) return;
      event.preventDefault();
      event.stopPropagation();
      this.moveRange(["ArrowLeft", "ArrowUp"].includes(event.key) ? -1 : 1, event.shiftKey);
    });
  }

  /** @param {Interval} bins */
  selectBins(bins) {
    this.setState({ range: formatBins(this.data, bins), window: "" }, true);
  }

  /** @type {(direction: number, movesOnlyEnd: boolean) => void} */
  moveRange(direction, movesOnlyEnd) {
    const { binCount } = this.data;
    const step = Math.ceil(binCount / KEY_STEPS);
    if (!this.model.range) return this.selectBins([0, step]);
    const [first, end] = this.model.range;
    const shift = clamp(direction * step, movesOnlyEnd ? first + 1 - end : -first, binCount - end);
    this.selectBins([movesOnlyEnd ? first : first + shift, end + shift]);
  }

  /** @param {Point} point */
  findBinAt({ x, y }) {
    const { data, rowCount } = this;
    const bin = findBin(data, (x / (this.width - 1)) * data.lengthMs);
    const row = clamp(Math.floor((y / this.height) * rowCount), 0, rowCount - 1);
    return Math.min(bin - (bin % rowCount) + row, data.binCount - 1);
  }

  /**
   * Returns the x, y, width and height of `bin`.
   *
   * @type {(bin: number) => [number, number, number, number]}
   */
  getRectangle(bin) {
    const { data, rowCount } = this;
    const row = bin % rowCount;
    const [left, right] = [bin - row, bin - row + rowCount].map((edge) =>
      Math.round((getBinStartMs(data, edge) / data.lengthMs) * this.width),
    );
    const [top, bottom] = [row, row + 1].map((edge) => Math.round((edge / rowCount) * this.height));
    return [left, top, right - left, bottom - top];
  }

  /**
   * Draws rates, since the first and last bins may be partial. `peak` is a rate too.
   *
   * @type {(context: CanvasRenderingContext2D, weights: Float64Array, peak: number,
   *   color: string) => void}
   */
  drawWeights(context, weights, peak, color) {
    context.fillStyle = getStyleValue(color);
    for (const [bin, weight] of weights.entries()) {
      if (!weight) continue;
      const lengthMs = getBinStartMs(this.data, bin + 1) - getBinStartMs(this.data, bin);
      const level = Math.min(weight / lengthMs / peak, 1);
      const [x, y, width, height] = this.getRectangle(bin);
      context.globalAlpha = this.rowCount > 1 ? 0.1 + 0.9 * level : 1;
      if (this.rowCount > 1) context.fillRect(x, y, width, height);
      else context.fillRect(x, height, width, -Math.ceil(level * (height - 2)));
    }
  }

  /** @param {CanvasRenderingContext2D} context */
  drawSelection(context) {
    const { range, baseline } = this.model;
    if (!range && !baseline) return;
    /** @type {(bins: Interval | null, bin: number) => boolean} */
    const contains = (bins, bin) => Boolean(bins && bin >= bins[0] && bin < bins[1]);
    for (let bin = 0; bin < this.data.binCount; bin++) {
      if (contains(range, bin)) continue;
      const isBaseline = contains(baseline, bin);
      context.fillStyle = getStyleValue(isBaseline ? "--shrank" : "--page");
      context.globalAlpha = isBaseline ? 0.35 : 0.7;
      context.fillRect(...this.getRectangle(bin));
    }
    if (!range) return;
    const [left] = this.getRectangle(range[0]);
    const [x, , width] = this.getRectangle(range[1] - 1);
    context.globalAlpha = 1;
    context.strokeStyle = getStyleValue("--accent");
    context.strokeRect(left + 0.5, 0.5, x + width - left - 1, this.height - 1);
  }

  /** @param {Model} model */
  show(model) {
    this.model = model;
    const { total, running, matched } = this.memo.get([model.filter, model.matches], () =>
      sumBins(model),
    );
    const context = prepareCanvas(this.canvas);
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight - AXIS_HEIGHT;
    // Waits would fill a heat map evenly, so it shows them only if nothing runs.
    const showsWaits = this.rowCount === 1 || !running.some(Boolean);
    const peak = Math.max(...(showsWaits ? total : running)) / this.data.binMs;
    context.fillStyle = getStyleValue("--panel");
    context.fillRect(0, 0, this.width, this.height);
    drawAxis(context, [0, this.data.lengthMs], [0, this.width], this.height);
    if (showsWaits) this.drawWeights(context, total, peak, "--wait");
    this.drawWeights(context, running, peak, "--cpu");
    this.drawWeights(context, matched, peak, "--match");
    this.drawSelection(context);
  }
}
