// The state of the page. It is stored in the URL fragment, so links, reloads and Back restore it.

/** @typedef {typeof DEFAULT_STATE} State */
/** @typedef {(changes: Partial<State>, replacesEntry?: boolean) => void} SetState */
/** @typedef {[number, number]} Interval */

// The fragment is untrusted, so every reader of a value handles any text.
const DEFAULT_STATE = {
  view: "flame",
  measure: "",
  frames: "all",
  direction: "down",
  widths: "both",
  search: "",
  zoom: "", // see Tree.findNode()
  invertedZoom: "",
  threads: "", // see parseThreads()
  range: "", // these three are intervals in milliseconds
  baseline: "",
  window: "",
  function: "",
  module: "",
  sort: "",
  theme: "",
};

/** @returns {State} */
function readFragment() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULT_STATE).map(([key, value]) => [
    key,
    parameters.get(key) ?? value,
  ]);
  return Object.fromEntries(entries);
}

/** @param {State} state */
function formatFragment(state) {
  const defaults = new Map(Object.entries(DEFAULT_STATE));
  return `#${new URLSearchParams(Object.entries(state).filter(([key, value]) => value !== defaults.get(key)))}`;
}

export class Store {
  state = readFragment();
  isUpdatePending = false;
  /** @type {string | null} The keys of the last change that may replace its history entry. */
  replacedKeys = null;

  /** @param {() => void} onChange called at most once for each animation frame */
  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("popstate", () => {
      this.state = readFragment();
      this.replacedKeys = null;
      this.requestUpdate();
    });
  }

  /**
   * With `replacesEntry`, a series of changes of the same keys, as from typing, is one step of Back.
   *
   * @type {SetState}
   */
  setState = (changes, replacesEntry = false) => {
    const previous = formatFragment(this.state);
    const keys = replacesEntry ? Object.keys(changes).join() : null;
    this.state = { ...this.state, ...changes };
    if (formatFragment(this.state) === previous) return;
    if (!keys || keys !== this.replacedKeys) {
      history.replaceState(null, "", previous);
      history.pushState(null, "", formatFragment(this.state));
    }
    this.replacedKeys = keys;
    // Browsers limit the rate of history changes, and a drag would exceed it.
    clearTimeout(this.fragmentTimer);
    this.fragmentTimer = setTimeout(
      () => history.replaceState(null, "", formatFragment(this.state)),
      100,
    );
    this.requestUpdate();
  };

  /** @type {number | undefined} */
  fragmentTimer;

  requestUpdate() {
    if (this.isUpdatePending) return;
    this.isUpdatePending = true;
    requestAnimationFrame(() => {
      this.isUpdatePending = false;
      this.onChange();
    });
  }
}

/** @type {(text: string) => Interval | null} */
export function parseInterval(text) {
  const [start, end] = text.split("-").map(Number);
  return start < end && Number.isFinite(end) ? [start, end] : null;
}

/** @param {Interval} interval */
export const formatInterval = (interval) => interval.map((ms) => Number(ms.toFixed(4))).join("-");

/**
 * Returns a flag for each thread. `text` lists indexes and ranges, as in "0,3-5"; "" is all.
 *
 * @type {(text: string, count: number) => Uint8Array}
 */
export function parseThreads(text, count) {
  const flags = new Uint8Array(count).fill(text ? 0 : 1);
  for (const [, first, last] of text.matchAll(/(\d+)(?:-(\d+))?/g))
    flags.fill(1, Number(first), Number(last ?? first) + 1);
  return flags;
}

/** @param {Uint8Array} flags */
export function formatThreads(flags) {
  if (!flags.includes(0)) return "";
  const ranges = [...flags.join("").matchAll(/1+/g)].map(({ 0: { length }, index }) =>
    length > 1 ? `${index}-${index + length - 1}` : index,
  );
  return ranges.join() || "none";
}
