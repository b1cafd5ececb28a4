// The flame graph: draws the boxes, and handles the pointer and the keys.

import { describeBox } from "./box_details.js";
import { showLegend } from "./colors.js";
import { clamp, getCanvas, getElement, getStyleValue, prepareCanvas } from "./display.js";
import { formatPlural, formatShare } from "./format.js";
import { layOutRows } from "./layout.js";
import { computeChange } from "./selection.js";
import { getFunctionState } from "./table_view.js";
import { hideTooltip, moveTooltip, showTooltip } from "./tooltip.js";

/** @import { Func } from "./data.js" */
/** @import { Box } from "./layout.js" */
/** @import { Model } from "./model.js" */
/** @import { SetState } from "./state.js" */
/** @import { TreeNode } from "./tree.js" */

const BOX_HEIGHT = 19;
const LABEL_PADDING = 4;

/**
 * Shortens a name to `maxLength`: drops parameters and templates, then outer scopes.
 *
 * @type {(func: Func, maxLength: number) => string}
 */
function fitLabel({ name, shortName, kind }, maxLength) {
  if (name.length <= maxLength) return name;
  let label = shortName;
  // In a native name, a dot is part of a file name or of a Go package's path.
  const separator = label.includes("::") || kind === "native" ? "::" : ".";
  while (label.length > maxLength && label.includes(separator))
    label = label.slice(label.indexOf(separator) + separator.length);
  return label.length > maxLength ? `${label.slice(0, maxLength - 1)}…` : label;
}

export class FlameView {
  keys = { "←↑↓→": "move", Enter: "zoom", I: "invert", T: "table", S: "source", C: "copy name" };
  canvas = getCanvas("graph");
  scroller = getElement("scroller");
  element = this.canvas;
  /** @type {Box[][]} */
  rows = [];
  /** @type {Box | undefined} The box selected by the pointer or the keys. */
  cursor;
  /** @type {{down: string[], up: string[]}} The earlier zooms, for Esc. */
  zoomHistory = { down: [], up: [] };
  characterWidth = 1;
  font = "";
  fontInUse = "";

  /**
   * @param {Model} model
   * @param {SetState} setState
   */
  constructor(model, setState) {
    this.model = model;
    this.setState = setState;
    this.tree = model.getTree();
    this.focus = this.tree.root;
    this.canvas.addEventListener("pointermove", (event) => this.handlePointer(event));
    this.canvas.addEventListener("pointerleave", () => this.setCursor(undefined));
    this.canvas.addEventListener("click", (event) => {
      // By the second click of a double click, another box is under the pointer.
      if (event.detail > 1) return;
      this.handlePointer(event);
      this.openCursor();
    });
    this.scroller.addEventListener("wheel", () => this.setCursor(undefined), { passive: true });
    this.scroller.addEventListener("scroll", () => this.draw());
    getElement("zoom").addEventListener("click", () => this.zoomTo(this.tree.root));
  }

  /** @param {Model} model */
  show(model) {
    const previousFocus = this.focus;
    const tree = model.getTree();
    const focus = tree.findNode(tree.inverted ? model.state.invertedZoom : model.state.zoom);
    Object.assign(this, { model, tree, focus });
    this.rows = layOutRows(tree, focus, this.canvas.clientWidth);
    this.setCursor(undefined);
    const height = Math.max(this.rows.length, 3) * BOX_HEIGHT + 8;
    getElement("extent").style.height = `${height}px`;
    this.canvas.style.height = `${Math.min(this.scroller.clientHeight, height)}px`;
    if (focus !== previousFocus) this.scrollToRow(focus.depth, 8);
    this.draw();
    const { palette, isComparison } = model;
    showLegend(isComparison ? palette.getChangeLegend() : palette.getSymbolLegend());
    this.showZoomStatus();
  }

  showZoomStatus() {
    const { tree, focus } = this;
    const { isComparison, matches } = this.model;
    if (!focus.parent) return;
    const share = formatShare(tree.getTotal(focus), tree.getTotal(tree.root));
    const text = `${isComparison ? "" : `${share} · `}${tree.getName(focus)}`;
    Object.assign(getElement("zoom"), { hidden: false, textContent: text });
    if (!matches || isComparison) return;
    const matched = tree.order
      .subarray(focus.first, focus.end)
      .reduce((sum, path) => sum + matches.ofPath[path] * tree.series.width[path], 0);
    getElement("matched").append(
      ` of all · ${formatShare(matched, tree.getTotal(focus))} of the zoomed box`,
    );
  }

  /**
   * Scrolls the minimum distance that shows row `depth` and `extraRows` rows after it.
   *
   * @type {(depth: number, extraRows: number) => void}
   */
  scrollToRow(depth, extraRows) {
    const { scrollTop, clientHeight } = this.scroller;
    const minScrollTop = (depth + 1 + extraRows) * BOX_HEIGHT - clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, minScrollTop), depth * BOX_HEIGHT);
  }

  /** @param {number} depth */
  getRowTop(depth) {
    return depth * BOX_HEIGHT - this.scroller.scrollTop;
  }

  /** @param {Box} box */
  isMatch({ node, mergedCount }) {
    return !mergedCount && this.model.matches?.ofFunction[this.tree.getFunctionIndex(node)];
  }

  /** @param {Box} box */
  getFill(box) {
    const { matches, palette, isComparison } = this.model;
    if (matches) return this.isMatch(box) ? palette.match : palette.dimmed;
    if (box.mergedCount) return palette.merged;
    if (isComparison)
      return palette.getChangeFill(computeChange((name) => this.tree.getTotal(box.node, name)));
    return box.node.parent ? palette.getSymbolFill(box.node.symbol) : palette.neutral;
  }

  /** @type {(context: CanvasRenderingContext2D, box: Box, top: number) => void} */
  drawLabel(context, box, top) {
    const { data, matches, palette } = this.model;
    const maxLength = Math.floor((box.width - 2 * LABEL_PADDING) / this.characterWidth);
    if (maxLength < 3) return;
    const symbol = box.mergedCount ? undefined : data.symbols[box.node.symbol];
    const fixedText = box.mergedCount ? formatPlural(box.mergedCount, "other") : "all";
    if (!symbol && maxLength < fixedText.length) return;
    const font = symbol?.inlined ? `italic ${this.font}` : this.font;
    if (font !== this.fontInUse) context.font = font;
    this.fontInUse = font;
    const isDimmed = matches ? !this.isMatch(box) : box.mergedCount;
    context.fillStyle = isDimmed ? palette.dimmedLabel : palette.label;
    const text = symbol ? fitLabel(data.functions[symbol.func], maxLength) : fixedText;
    context.fillText(text, box.x + LABEL_PADDING, top + 13, box.width - 2 * LABEL_PADDING);
  }

  draw() {
    const context = prepareCanvas(this.canvas);
    this.font = `12px ${getStyleValue("--mono")}`;
    this.fontInUse = this.font;
    context.font = this.font;
    this.characterWidth = context.measureText("m").width;
    const first = clamp(Math.floor(this.scroller.scrollTop / BOX_HEIGHT), 0, this.rows.length);
    for (const row of this.rows.slice(first, first + this.canvas.clientHeight / BOX_HEIGHT + 2)) {
      const top = this.getRowTop(row[0].depth);
      context.globalAlpha = row[0].depth < this.focus.depth ? 0.6 : 1;
      for (const box of row) {
        context.fillStyle = this.getFill(box);
        context.fillRect(box.x, top, box.width - Math.min(box.width / 4, 1), BOX_HEIGHT - 1);
        this.drawLabel(context, box, top);
      }
    }
    if (!this.rows.length) {
      context.fillStyle = getStyleValue("--faint");
      context.fillText("There are no samples to show.", 0, 2 * BOX_HEIGHT);
    }
  }

  /** @param {Box} box */
  describeMerged({ node, mergedCount, width }) {
    const weight = (width / this.canvas.clientWidth) * this.tree.getTotal(this.focus);
    const share = formatShare(weight, this.tree.getTotal(this.tree.root));
    return {
      heading: `${formatPlural(mergedCount, "function")}, too narrow to draw`,
      rows: /** @type {[string, string][]} */ ([
        ["Together", `${this.model.unit.format(weight)} · ${share}`],
        ["Click", node === this.focus ? "to list them in the table" : "to zoom in"],
      ]),
    };
  }

  /**
   * The outline is a separate element, so that pointer movement does not redraw the canvas.
   *
   * @param {Box | undefined} box
   */
  setCursor(box) {
    if (box && box === this.cursor) return;
    this.cursor = box;
    this.canvas.style.cursor = box ? "pointer" : "";
    getElement("outline").hidden = !box;
    if (!box) return hideTooltip();
    const { left, top } = this.canvas.getBoundingClientRect();
    showTooltip(
      box.mergedCount ? this.describeMerged(box) : describeBox(this.model, this.tree, box.node),
      left + box.x,
      top + this.getRowTop(box.depth) + BOX_HEIGHT / 2,
    );
    Object.assign(getElement("outline").style, {
      left: `${box.x}px`,
      top: `${box.depth * BOX_HEIGHT}px`,
      width: `${Math.max(box.width - 1, 2)}px`,
      height: `${BOX_HEIGHT - 1}px`,
    });
  }

  /** @param {MouseEvent} event */
  handlePointer({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const x = clientX - left;
    const row = this.rows[Math.floor((clientY - top - this.getRowTop(0)) / BOX_HEIGHT)];
    this.setCursor(row?.find((box) => x >= box.x && x < box.x + box.width));
    if (this.cursor) moveTooltip(clientX, clientY);
  }

  getZoomHistory() {
    return this.zoomHistory[this.tree.inverted ? "up" : "down"];
  }

  /** @param {string} key */
  setZoom(key) {
    this.setState(this.tree.inverted ? { invertedZoom: key } : { zoom: key });
  }

  /** @param {TreeNode} node */
  zoomTo(node) {
    if (node === this.focus) return;
    if (node.parent) this.getZoomHistory().push(this.tree.getNodeKey(this.focus));
    else this.getZoomHistory().length = 0;
    this.setZoom(this.tree.getNodeKey(node));
  }

  /** @type {(view: string, node: TreeNode) => void} */
  showFunction(view, node) {
    const func = this.model.data.functions[this.tree.getFunctionIndex(node)];
    this.setState({ view, ...(func && getFunctionState(func)) });
  }

  openCursor() {
    if (!this.cursor) return;
    const { node, mergedCount } = this.cursor;
    if (mergedCount && node === this.focus) this.showFunction("table", node);
    else this.zoomTo(node);
  }

  /** @param {Box | undefined} box */
  moveCursor(box) {
    if (!box) return;
    this.scrollToRow(box.depth, 1);
    this.setCursor(box);
  }

  /**
   * ArrowDown selects the widest child.
   *
   * @param {string} key
   */
  findAdjacentBox(key) {
    if (!this.cursor) return this.rows[this.focus.depth]?.[0];
    const { node, x, depth, mergedCount } = this.cursor;
    if (key === "ArrowLeft") return this.rows[depth].findLast((box) => box.x < x);
    if (key === "ArrowRight") return this.rows[depth].find((box) => box.x > x);
    const parent = mergedCount ? node : node.parent;
    if (key === "ArrowUp") return this.rows[depth - 1]?.find((box) => box.node === parent);
    return this.rows[depth + 1]
      ?.filter((box) => !box.mergedCount && box.node.parent === node)
      .sort((left, right) => right.width - left.width)[0];
  }

  /**
   * Steps through the matching boxes from the widest to the narrowest.
   *
   * @param {number} step 1 or -1
   */
  stepToMatch(step) {
    const boxes = this.rows
      .slice(this.focus.depth)
      .flatMap((row) => row.filter((box) => this.isMatch(box)))
      .sort((left, right) => right.width - left.width);
    const index = this.cursor ? boxes.indexOf(this.cursor) : -1;
    this.moveCursor(boxes.at(index < 0 ? Math.min(step, 0) : (index + step) % boxes.length));
  }

  /** Undoes the last zoom. Returns false if there is none. */
  goBack() {
    if (this.focus.parent) this.setZoom(this.getZoomHistory().pop() ?? "");
    return Boolean(this.focus.parent);
  }

  /** @param {string} key */
  handleKey(key) {
    const node = this.cursor?.node ?? this.focus;
    if (key.startsWith("Arrow")) this.moveCursor(this.findAdjacentBox(key));
    else if (key === "Enter") this.openCursor();
    else if (key === "i") this.setState({ direction: this.tree.inverted ? "down" : "up" });
    else if (key === "t") this.showFunction("table", node);
    else if (key === "s") this.showFunction("source", node);
    else if (key === "c") navigator.clipboard?.writeText(this.tree.getName(node));
    else return false;
    return true;
  }
}
