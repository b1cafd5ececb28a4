// Draws the timeline's tracks, one for each thread.

import { AXIS_HEIGHT, drawAxis } from "./axis.js";
import { findBin, getBinStartMs } from "./bins.js";
import { NS_PER_MS } from "./data.js";
import { getStyleValue, prepareCanvas } from "./display.js";
import { hasType } from "./selection.js";
import { getSliceName, getThreadLabel } from "./slice_details.js";

/** @import { Slice } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { Interval } from "./state.js" */

export const TRACK_HEIGHT = 34;
export const LABEL_WIDTH = 170;
// From the top, a track has timed calls, then states, then the marks of search matches.
export const CALL_HEIGHT = 7;
const STATE_HEIGHT = 22;
const MARK_HEIGHT = 3;
const MIN_SLICE_WIDTH = 2;

/**
 * Returns an array for each of `threads`. For each bin it has a weight for each kind of wait, and
 * then the weight that matches the search.
 *
 * @type {(model: Model, threads: number[]) => Float64Array[]}
 */
export function sumTracks({ data, filter, matches }, threads) {
  const { cells, paths } = data;
  const stride = data.waitKinds.length + 1;
  const tracks = threads.map(() => new Float64Array(data.binCount * stride));
  const trackOfThread = new Int32Array(data.threads.length).fill(-1);
  for (const [track, thread] of threads.entries()) trackOfThread[thread] = track;
  for (let i = 0; i < cells.length; i++) {
    const track = trackOfThread[cells.thread[i]];
    if (track < 0 || !hasType(filter.measure.types, cells.type[i])) continue;
    const offset = cells.bin[i] * stride;
    tracks[track][offset + paths.waitKind[cells.path[i]]] += cells.weight[i];
    if (matches?.ofPath[filter.pathMap[cells.path[i]]])
      tracks[track][offset + stride - 1] += cells.weight[i];
  }
  return tracks;
}

/** One drawing of some tracks, for one interval of time. */
export class TrackPainter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Model} model
   * @param {Interval} interval in milliseconds
   * @param {number[]} threads of the visible tracks
   * @param {Float64Array[]} tracks from sumTracks()
   */
  constructor(canvas, model, interval, threads, tracks) {
    this.canvas = canvas;
    this.model = model;
    this.interval = interval;
    this.threads = threads;
    this.tracks = tracks;
    this.scale = (canvas.clientWidth - LABEL_WIDTH) / (interval[1] - interval[0]);
    this.context = prepareCanvas(canvas);
  }

  /** @param {number} ms */
  convertToX(ms) {
    return LABEL_WIDTH + (ms - this.interval[0]) * this.scale;
  }

  /** @param {number} x */
  convertToMs(x) {
    return this.interval[0] + (x - LABEL_WIDTH) / this.scale;
  }

  /** @param {number} track */
  getTrackTop(track) {
    return AXIS_HEIGHT + track * TRACK_HEIGHT;
  }

  /** @type {(track: number, bin: number) => Float64Array} */
  getStateWeights(track, bin) {
    const stateCount = this.model.data.waitKinds.length;
    const offset = bin * (stateCount + 1);
    return this.tracks[track].subarray(offset, offset + stateCount);
  }

  /** @param {Slice} slice */
  isDrawn({ startMs, durationMs }) {
    const [start, end] = this.interval;
    return (
      durationMs * this.scale >= MIN_SLICE_WIDTH && startMs < end && startMs + durationMs > start
    );
  }

  /**
   * Returns the x, y, width and height of `slice` on `track`, clipped to the interval.
   *
   * @type {(slice: Slice, track: number) => [number, number, number, number]}
   */
  getSliceRectangle({ startMs, durationMs, path }, track) {
    const left = Math.max(this.convertToX(startMs), LABEL_WIDTH);
    const right = Math.min(this.convertToX(startMs + durationMs), this.canvas.clientWidth);
    const top = this.getTrackTop(track);
    return path >= 0
      ? [left, top + CALL_HEIGHT, right - left, STATE_HEIGHT]
      : [left, top + 1, right - left, CALL_HEIGHT - 2];
  }

  /** Returns the weight for each millisecond that fills a track. */
  getFullRate() {
    const { filter, data } = this.model;
    if (filter.measure.unit === "nanoseconds") return NS_PER_MS;
    const peaks = this.tracks.map((track) => track.reduce((a, b) => Math.max(a, b), 0));
    return Math.max(...peaks) / data.binMs;
  }

  /** @type {(track: number, fullRate: number) => void} */
  drawBins(track, fullRate) {
    const { context } = this;
    const { data, palette } = this.model;
    const stateCount = data.waitKinds.length;
    const fills = data.waitKinds.map((_, waitKind) => palette.getStateFill(waitKind));
    const matchFill = getStyleValue("--match");
    const bottom = this.getTrackTop(track) + CALL_HEIGHT + STATE_HEIGHT;
    const lastBin = findBin(data, this.interval[1]);
    for (let bin = findBin(data, this.interval[0]); bin <= lastBin; bin++) {
      const [startMs, endMs] = [getBinStartMs(data, bin), getBinStartMs(data, bin + 1)];
      const left = Math.max(this.convertToX(startMs), LABEL_WIDTH);
      const [x, width] = [Math.round(left), Math.round(this.convertToX(endMs)) - Math.round(left)];
      const weights = this.getStateWeights(track, bin);
      const total = weights.reduce((sum, weight) => sum + weight, 0);
      const heightOfWeight = STATE_HEIGHT / Math.max(total, fullRate * (endMs - startMs));
      for (let state = 0, y = bottom; state < stateCount; state++) {
        if (!weights[state]) continue;
        context.fillStyle = fills[state];
        context.fillRect(x, y, width, -weights[state] * heightOfWeight);
        y -= weights[state] * heightOfWeight;
      }
      if (!this.tracks[track][bin * (stateCount + 1) + stateCount]) continue;
      context.fillStyle = matchFill;
      context.fillRect(x, bottom + 1, Math.max(width, 1), MARK_HEIGHT);
    }
  }

  /** @type {(slice: Slice, track: number) => void} */
  drawSlice(slice, track) {
    const { context } = this;
    const { data, palette } = this.model;
    const waitKind = data.paths.waitKind[slice.path];
    const [x, y, width, height] = this.getSliceRectangle(slice, track);
    context.fillStyle = waitKind ? palette.getStateFill(waitKind) : palette.call;
    context.fillRect(x, y, width - Math.min(width / 4, 1), height);
    if (!waitKind || width < 60) return;
    context.fillStyle = palette.label;
    context.fillText(getSliceName(data, slice).slice(0, (width - 8) / 6.7), x + 4, y + 15);
  }

  /**
   * Outlines `slice`, and draws a line from its waker's track to its end.
   *
   * @param {Slice} slice
   */
  drawCursor(slice) {
    const { context } = this;
    const [x, y, width, height] = this.getSliceRectangle(slice, this.threads.indexOf(slice.thread));
    const wakerTrack = this.threads.indexOf(slice.wakerThread);
    context.strokeStyle = getStyleValue("--text");
    context.fillStyle = context.strokeStyle;
    context.lineWidth = 1.5;
    context.strokeRect(x, y, width, height);
    if (wakerTrack < 0) return;
    const endX = this.convertToX(slice.startMs + slice.durationMs);
    const wakerY = this.getTrackTop(wakerTrack) + CALL_HEIGHT + STATE_HEIGHT / 2;
    context.fillRect(endX - 1, wakerY, 2, y + height / 2 - wakerY);
    context.beginPath();
    context.arc(endX, wakerY, 4, 0, 2 * Math.PI);
    context.fill();
  }

  /** @param {Map<number, Slice[]>} slicesOfThread */
  draw(slicesOfThread) {
    const { context, canvas } = this;
    const { data } = this.model;
    const fullRate = this.getFullRate();
    // A wide bin is a mean, and must not look like the exact slices on top of it.
    const binAlpha = slicesOfThread.size && data.binMs * this.scale > 12 ? 0.35 : 1;
    drawAxis(context, this.interval, [LABEL_WIDTH, canvas.clientWidth], 0);
    context.font = `11px ${getStyleValue("--mono")}`;
    for (const [track, thread] of this.threads.entries()) {
      const top = this.getTrackTop(track) + CALL_HEIGHT;
      context.fillStyle = getStyleValue("--text");
      context.fillText(getThreadLabel(data, thread), 0, top + 15, LABEL_WIDTH - 8);
      context.fillStyle = getStyleValue("--panel");
      context.fillRect(LABEL_WIDTH, top, canvas.clientWidth, STATE_HEIGHT);
      context.globalAlpha = binAlpha;
      this.drawBins(track, fullRate);
      context.globalAlpha = 1;
      for (const slice of slicesOfThread.get(thread) ?? [])
        if (this.isDrawn(slice)) this.drawSlice(slice, track);
    }
  }
}
