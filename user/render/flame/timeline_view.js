// The timeline of each thread: scrolling, zooming and the selection of waits and timed calls.

import { AXIS_HEIGHT } from "./axis.js";
import { convertBinsToMs, findBin } from "./bins.js";
import { showLegend } from "./colors.js";
import { addDragListener, clamp, getCanvas, getElement } from "./display.js";
import { formatCount, formatOffset } from "./format.js";
import { Memo } from "./model.js";
import { describeBin, describeSlice, getStateName } from "./slice_details.js";
import { formatInterval, parseInterval } from "./state.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { CALL_HEIGHT, LABEL_WIDTH, sumTracks, TRACK_HEIGHT, TrackPainter } from "./tracks.js";

/** @import { Legend } from "./colors.js" */
/** @import { Slice } from "./data.js" */
/** @import { Point } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @import { Interval, SetState } from "./state.js" */

const MIN_WINDOW_MS = 0.01;

/**
 * Returns the selected threads that have samples: by process, each with the busiest first.
 *
 * @param {Model} model
 */
function listTrackThreads({ data, filter, ofThread }) {
  const threads = [...data.threads.keys()].filter((id) => filter.threads[id] && ofThread[id]);
  const running = new Float64Array(data.threads.length);
  for (let i = 0; i < data.cells.length; i++)
    if (!data.cells.type[i]) running[data.cells.thread[i]] += data.cells.weight[i];
  threads.sort((left, right) => running[right] - running[left] || ofThread[right] - ofThread[left]);
  return [...Map.groupBy(threads, (id) => data.threads[id].pid).values()].flat();
}

export class TimelineView {
  keys = { "+−": "zoom", "←→": "pan", "↑↓": "longer or shorter wait", Enter: "zoom to it" };
  canvas = getCanvas("tracks");
  scroller = getElement("track-scroller");
  element = this.canvas;
  memos = { threads: new Memo(), tracks: new Memo() };
  /** @type {number[]} */
  threads = [];
  /** @type {Slice | undefined} */
  cursor;
  /** @type {TrackPainter | undefined} */
  painter;

  /**
   * @param {Model} model
   * @param {SetState} setState
   */
  constructor(model, setState) {
    const { canvas } = this;
    this.model = model;
    this.setState = setState;
    this.slicesOfThread = Map.groupBy(model.data.slices, ({ thread }) => thread);
    canvas.addEventListener("pointermove", (event) => this.handlePointer(event));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(1.5 ** Math.sign(event.deltaY), this.painter?.convertToMs(event.offsetX));
    });
    addDragListener(
      canvas,
      (start, end, isFinished) => this.handleDrag(start, end, isFinished),
      () => this.zoomToCursor(),
    );
    this.scroller.addEventListener("scroll", () => this.draw());
    getElement("window").addEventListener("click", () => this.goBack());
  }

  /** @returns {Interval} */
  getWindow() {
    const { data, state, range } = this.model;
    const interval = parseInterval(state.window);
    const isValid =
      interval && interval[1] <= data.lengthMs + 1 && interval[1] - interval[0] > MIN_WINDOW_MS / 2;
    return isValid ? interval : convertBinsToMs(data, range ?? [0, data.binCount]);
  }

  /** @type {(startMs: number, lengthMs: number, replacesEntry?: boolean) => void} */
  setWindow(startMs, lengthMs, replacesEntry) {
    const length = clamp(lengthMs, MIN_WINDOW_MS, this.model.data.lengthMs);
    const start = clamp(startMs, 0, this.model.data.lengthMs - length);
    this.setState({ window: formatInterval([start, start + length]) }, replacesEntry);
  }

  /** @type {(factor: number, anchorMs?: number) => void} */
  zoomBy(factor, anchorMs) {
    const [start, end] = this.getWindow();
    const anchor = anchorMs ?? (start + end) / 2;
    this.setWindow(anchor - (anchor - start) * factor, (end - start) * factor, true);
  }

  zoomToCursor() {
    if (!this.cursor) return;
    const { startMs, durationMs } = this.cursor;
    this.setWindow(startMs - durationMs / 2, 2 * durationMs);
  }

  /** @type {(start: Point, end: Point, isFinished: boolean) => void} */
  handleDrag(start, end, isFinished) {
    const painter = this.draw();
    const [left, width] = [Math.min(start.x, end.x), Math.abs(end.x - start.x)];
    hideTooltip();
    if (isFinished) return this.setWindow(painter.convertToMs(left), width / painter.scale);
    painter.context.fillStyle = "#8884";
    painter.context.fillRect(left, 0, width, this.canvas.clientHeight);
  }

  draw() {
    const { model, canvas } = this;
    const first = Math.round(this.scroller.scrollTop / TRACK_HEIGHT);
    const end = first + Math.ceil(canvas.clientHeight / TRACK_HEIGHT);
    const visible = this.threads.slice(first, end);
    const tracks = this.memos.tracks.get([model.filter, model.matches, visible.join()], () =>
      sumTracks(model, visible),
    );
    this.painter = new TrackPainter(canvas, model, this.getWindow(), visible, tracks);
    this.painter.draw(this.slicesOfThread);
    if (this.cursor && visible.includes(this.cursor.thread) && this.painter.isDrawn(this.cursor))
      this.painter.drawCursor(this.cursor);
    return this.painter;
  }

  /** @returns {Legend} */
  getLegend() {
    const { data, palette, filter } = this.model;
    /** @type {Legend} */
    const legend = [...new Set(data.paths.waitKind)]
      .sort((left, right) => left - right)
      .map((waitKind) => [getStateName(data, waitKind), palette.getStateFill(waitKind)]);
    if (data.slices.some(({ path }) => path < 0)) legend.push(["timed call", palette.call]);
    if (data.omittedSliceCount)
      legend.push([
        `${formatCount(data.omittedSliceCount)} shorter ones are only in the bars`,
        "#0000",
      ]);
    return filter.measure.unit === "nanoseconds" ? legend : [];
  }

  /** @param {Model} model */
  show(model) {
    this.model = model;
    this.threads = this.memos.threads.get([model.ofThread], () => listTrackThreads(model));
    const height = AXIS_HEIGHT + (this.threads.length + 1) * TRACK_HEIGHT;
    getElement("track-extent").style.height = `${height}px`;
    this.canvas.style.height = `${Math.min(this.scroller.clientHeight, height)}px`;
    Object.assign(getElement("window"), {
      hidden: !model.state.window,
      textContent: `Zoomed to ${this.getWindow().map(formatOffset).join(" to ")}`,
    });
    this.draw();
    showLegend(this.getLegend());
  }

  /** @param {PointerEvent} event */
  handlePointer({ offsetX, offsetY, clientX, clientY, buttons }) {
    const { painter, model } = this;
    if (!painter || buttons) return;
    const track = Math.floor((offsetY - AXIS_HEIGHT) / TRACK_HEIGHT);
    const thread = painter.threads[track];
    const ms = painter.convertToMs(offsetX);
    const isOverCalls = offsetY - painter.getTrackTop(track) < CALL_HEIGHT;
    // Slices are sorted by length, so of nested calls this is the innermost.
    const slice = this.slicesOfThread
      .get(thread)
      ?.findLast(
        (other) =>
          ms >= other.startMs &&
          ms < other.startMs + other.durationMs &&
          isOverCalls === other.path < 0 &&
          painter.isDrawn(other),
      );
    if (slice !== this.cursor) {
      this.cursor = slice;
      this.draw();
    }
    if (thread === undefined || offsetX < LABEL_WIDTH) return hideTooltip();
    const bin = findBin(model.data, ms);
    const content = slice
      ? describeSlice(model, slice)
      : describeBin(model, thread, bin, painter.getStateWeights(track, bin));
    showTooltip(content, clientX, clientY);
  }

  /**
   * Steps through the waits and calls in the window that match the search, from the longest.
   *
   * @param {number} step 1 or -1
   */
  stepToMatch(step) {
    const { data, matches, filter } = this.model;
    const [start, end] = this.getWindow();
    const listed = new Set(this.threads);
    const slices = data.slices.filter(
      ({ thread, path, startMs, durationMs }) =>
        listed.has(thread) &&
        startMs < end &&
        startMs + durationMs > start &&
        (!matches || matches.ofPath[filter.pathMap[path]]),
    );
    const index = this.cursor ? slices.indexOf(this.cursor) : -1;
    this.cursor = slices[index < 0 ? 0 : clamp(index + step, 0, slices.length - 1)];
    if (!this.cursor) return;
    const { thread } = this.cursor;
    if (!this.painter?.threads.slice(0, -2).includes(thread))
      this.scroller.scrollTop = (this.threads.indexOf(thread) - 2) * TRACK_HEIGHT;
    const painter = this.draw();
    const [x, y, width] = painter.getSliceRectangle(this.cursor, painter.threads.indexOf(thread));
    const { left, top } = this.canvas.getBoundingClientRect();
    showTooltip(describeSlice(this.model, this.cursor), left + x + width, top + y + CALL_HEIGHT);
  }

  goBack() {
    this.setState({ window: "" });
    return Boolean(this.model.state.window);
  }

  /** @param {string} key */
  handleKey(key) {
    const [start, end] = this.getWindow();
    const panMs = (end - start) / 4;
    if (key === "+" || key === "=") this.zoomBy(0.5);
    else if (key === "-") this.zoomBy(2);
    else if (key === "ArrowLeft") this.setWindow(start - panMs, end - start, true);
    else if (key === "ArrowRight") this.setWindow(start + panMs, end - start, true);
    else if (key.startsWith("Arrow")) this.stepToMatch(key === "ArrowUp" ? -1 : 1);
    else if (key === "Enter") this.zoomToCursor();
    else return false;
    return true;
  }
}
