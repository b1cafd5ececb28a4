// Colours, which encode a frame's kind, a thread's state or, in a comparison, a change in weight.

import { createElement, getContext, getElement } from "./display.js";

/** @import { Data } from "./data.js" */

/** @typedef {string | CanvasPattern} Fill */
/** @typedef {[string, Fill][]} Legend */

// Each entry: legend text, base hue, hue range (selected by name hash), saturation, lightness.
/** @type {Record<string, [string, ...number[]]>} */
const CATEGORIES = {
  native: ["native", 18, 20, 88, 66],
  inlined: ["inlined", 30, 14, 88, 81],
  kernel: ["kernel", 203, 14, 74, 68],
  interpreted: ["interpreted", 98, 28, 46, 66],
  jit: ["JIT", 166, 16, 50, 64],
  wait: ["off CPU", 252, 12, 62, 78],
  process: ["process"],
  marker: ["truncated or lost"],
};

// Hue, saturation and lightness by the name of a kind of wait.
/** @type {Record<string, [number, number, number]>} */
const WAIT_COLORS = {
  runnable: [52, 85, 58],
  lock: [354, 78, 64],
  disk: [128, 42, 56],
  network: [208, 76, 64],
  pipe: [178, 50, 54],
  child: [262, 56, 72],
  condition: [232, 36, 78],
  sleep: [214, 12, 78],
};

/** @param {string} name */
function hashName(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return (hash >>> 16) / 65536;
}

/** @type {(background: string, stripe: string) => Fill} */
function createStripePattern(background, stripe) {
  const context = getContext(createElement("canvas", { width: 10, height: 10 }));
  context.fillStyle = background;
  context.fillRect(0, 0, 10, 10);
  context.strokeStyle = stripe;
  context.lineWidth = 3;
  context.stroke(new Path2D("M-5 5 5-5M-5 15 15-5M5 15 15 5"));
  return context.createPattern(context.canvas, "repeat") ?? background;
}

export class Palette {
  /** @type {Fill[]} */
  fills = [];

  /**
   * @param {Data} data
   * @param {boolean} dark
   */
  constructor(data, dark) {
    this.data = data;
    this.dark = dark;
    this.label = "#16191d";
    this.neutral = dark ? "#8f98a5" : "#d9dde3";
    this.merged = dark ? "#4a525e" : "#d9dde3";
    this.dimmed = dark ? "#272d36" : "#eceef1";
    this.dimmedLabel = dark ? "#939daa" : "#666f7b";
    this.match = this.makeColor(310, 78, 76);
    this.call = dark ? "#c9d1dc" : "#48515d";
    this.marker = createStripePattern(this.makeColor(354, 80, 88), this.makeColor(354, 75, 76));
    this.removed = createStripePattern(this.makeColor(212, 84, 82), this.makeColor(212, 80, 70));
  }

  /**
   * The dark theme uses less saturation and lightness.
   *
   * @type {(hue: number, saturation: number, lightness: number) => string}
   */
  makeColor(hue, saturation, lightness) {
    const adjusted = this.dark ? [saturation * 0.72, lightness - 10] : [saturation, lightness];
    return `hsl(${hue} ${adjusted[0]}% ${adjusted[1]}%)`;
  }

  /** @param {number} waitKind 0 on a CPU */
  getStateFill(waitKind) {
    if (!waitKind) return this.makeColor(26, 88, 64);
    return this.makeColor(...(WAIT_COLORS[this.data.waitKinds[waitKind]] ?? [24, 20, 66]));
  }

  /** @param {Data["symbols"][number]} symbol */
  getCategory = ({ func, inlined }) => (inlined ? "inlined" : this.data.functions[func].kind);

  /** @type {(category: string, variation: number) => Fill} */
  getCategoryFill(category, variation) {
    if (category === "marker") return this.marker;
    if (category === "process") return this.neutral;
    const [, hue, hueRange, saturation, lightness] = CATEGORIES[category];
    return this.makeColor(hue + hueRange * variation, saturation, lightness + 4 * variation);
  }

  /** @param {number} index */
  getSymbolFill(index) {
    const symbol = this.data.symbols[index];
    const { name } = this.data.functions[symbol.func];
    this.fills[index] ??= this.getCategoryFill(this.getCategory(symbol), hashName(name));
    return this.fills[index];
  }

  /**
   * A larger relative change gets a darker colour.
   *
   * @param {{before: number, after: number, isNoise?: boolean}} change
   */
  getChangeFill({ before, after, isNoise }) {
    if (isNoise) return this.neutral;
    if (!after) return this.removed;
    const strength = Math.sqrt(Math.abs(after - before) / Math.max(before, after));
    return this.makeColor(after > before ? 6 : 212, 84, Math.round(92 - 26 * strength));
  }

  /** @returns {Legend} */
  getChangeLegend() {
    return [
      ["grew, or new", this.getChangeFill({ before: 1, after: 3 })],
      ["shrank", this.getChangeFill({ before: 3, after: 1 })],
      ["gone", this.removed],
      ["within sampling noise", this.neutral],
    ];
  }

  /** @type {Legend | undefined} */
  symbolLegend;

  getSymbolLegend() {
    if (!this.symbolLegend) {
      const used = new Set(this.data.symbols.map(this.getCategory));
      this.symbolLegend = Object.entries(CATEGORIES)
        .filter(([category]) => used.has(category))
        .map(([category, [text]]) => [text, this.getCategoryFill(category, 0.5)]);
    }
    return this.symbolLegend;
  }
}

/** @param {Legend} legend */
export function showLegend(legend) {
  const entries = legend.map(([text, fill]) => {
    const context = getContext(createElement("canvas", { width: 11, height: 11 }));
    context.fillStyle = fill;
    context.fillRect(0, 0, 11, 11);
    return createElement("span", {}, context.canvas, text);
  });
  getElement("legend").replaceChildren(...entries);
}
