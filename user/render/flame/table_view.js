// The table of functions, with the selected function's callers and callees.

import { createWeightCell, getSortKey } from "./cells.js";
import { showLegend } from "./colors.js";
import { findNeighbors, getFunctionCosts } from "./costs.js";
import { clamp, createElement, getElement } from "./display.js";
import { formatCount, formatFunction } from "./format.js";
import { Memo } from "./model.js";

/** @import { PathSums } from "./costs.js" */
/** @import { Func } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { SetState } from "./state.js" */

const ROWS_PER_PAGE = 50;
const MAX_NEIGHBORS = 30;

/** @param {Func} func */
export const getFunctionState = (func) => ({ function: formatFunction(func), module: func.module });

/** @type {(model: Model, cost: "self" | "total", func: number) => (name: string) => number} */
const getCostSum =
  ({ data, series }, cost, func) =>
  (name) =>
    getFunctionCosts(data, series[name])[cost][func];

/**
 * Returns the indexes of the sampled functions that match the search. `sort` is "self", "total" or
 * "name", with a leading "-" to reverse it.
 *
 * @type {(model: Model, sort: string) => number[]}
 */
export function listFunctions(model, sort) {
  const { data, series, matches, isComparison } = model;
  const { total } = getFunctionCosts(data, isComparison ? series.variance : series.width);
  const indexes = [...data.functions.keys()].filter(
    (func) =>
      total[func] &&
      !["process", "wait"].includes(data.functions[func].kind) &&
      (!matches || matches.ofFunction[func]),
  );
  if (sort.endsWith("name")) {
    const names = data.functions.map(({ shortName }) => shortName.toLowerCase());
    indexes.sort(
      (left, right) => Number(names[left] > names[right]) - Number(names[left] < names[right]),
    );
  } else {
    /** @type {("self" | "total")[]} */
    const costs = sort.endsWith("total") ? ["total", "self"] : ["self", "total"];
    const [first, second] = costs.map((cost) => {
      const keys = new Float64Array(total.length);
      for (const func of indexes) keys[func] = getSortKey(model, getCostSum(model, cost, func));
      return keys;
    });
    indexes.sort((left, right) => first[right] - first[left] || second[right] - second[left]);
  }
  return sort.startsWith("-") ? indexes.reverse() : indexes;
}

/**
 * Returns the index of the function that the state selects, or -1.
 *
 * @param {Model} model
 */
export const findSelectedFunction = ({ data, state }) =>
  data.functions.findIndex(
    (func) =>
      formatFunction(func) === state.function && (!state.module || func.module === state.module),
  );

/** @param {Func} func */
const createNameCell = (func) =>
  createElement(
    "td",
    { className: "name", title: formatFunction(func) },
    formatFunction(func, func.shortName),
  );

export class TableView {
  keys = { "↑↓": "select", Enter: "source", F: "flame graph", C: "copy name" };
  element = getElement("functions");
  memo = new Memo();
  /** @type {number[]} */
  indexes = [];
  selected = -1;
  rowLimit = ROWS_PER_PAGE;

  /**
   * @param {Model} model
   * @param {SetState} setState
   */
  constructor(model, setState) {
    this.model = model;
    this.setState = setState;
    for (const button of this.element.querySelectorAll("button[name=sort]")) {
      const column = button.getAttribute("value") ?? "";
      button.addEventListener("click", () =>
        setState({ sort: (this.model.state.sort || "self") === column ? `-${column}` : column }),
      );
    }
    getElement("more").addEventListener("click", () => {
      this.rowLimit *= 4;
      this.show(this.model);
    });
  }

  /** @type {(func: number, replacesEntry?: boolean) => void} */
  select(func, replacesEntry) {
    this.setState(getFunctionState(this.model.data.functions[func]), replacesEntry);
  }

  /** @type {(func: number, total: number) => HTMLElement} */
  createRow(func, total) {
    const { model } = this;
    return createElement(
      "tr",
      { onclick: () => this.select(func), ariaSelected: String(func === this.selected) },
      createWeightCell(model, getCostSum(model, "self", func), total),
      createWeightCell(model, getCostSum(model, "total", func), total),
      createNameCell(model.data.functions[func]),
      createElement("td", { className: "module" }, model.data.functions[func].module),
    );
  }

  /** @type {(id: string, sumsOfFunction: Map<number, PathSums>, total: number) => void} */
  showNeighbors(id, sumsOfFunction, total) {
    const { model } = this;
    const rows = [...sumsOfFunction]
      .filter(([func]) => model.data.functions[func].kind !== "process")
      .map(([func, sums]) => ({ func, sums, key: getSortKey(model, sums.get) }))
      .sort((left, right) => right.key - left.key);
    const elements = rows
      .slice(0, MAX_NEIGHBORS)
      .map(({ func, sums }) =>
        createElement(
          "tr",
          { onclick: () => this.select(func) },
          createWeightCell(model, sums.get, total),
          createNameCell(model.data.functions[func]),
        ),
      );
    const omitted = rows.length - elements.length;
    getElement(id).replaceChildren(...elements);
    getElement(`${id}-note`).textContent = omitted
      ? `and ${formatCount(omitted)} more`
      : rows.length
        ? ""
        : "None";
  }

  showSelected() {
    const { model, selected } = this;
    getElement("neighbors").hidden = selected < 0;
    if (selected < 0) return;
    const total = getCostSum(model, "total", selected)("width");
    const [callers, callees] = findNeighbors(model.data, model.series, selected);
    getElement("selected").textContent = formatFunction(model.data.functions[selected]);
    this.showNeighbors("callers", callers, total);
    this.showNeighbors("callees", callees, total);
  }

  /** @param {Model} model */
  show(model) {
    const sort = model.state.sort || "self";
    const previous = this.selected;
    const total = model.getSum("width");
    this.model = model;
    this.indexes = this.memo.get([model.series, model.matches, sort], () => {
      this.rowLimit = ROWS_PER_PAGE;
      return listFunctions(model, sort);
    });
    this.selected = findSelectedFunction(model);
    if (this.selected < 0) this.selected = this.indexes[0] ?? -1;
    const rows = this.indexes.slice(0, this.rowLimit).map((func) => this.createRow(func, total));
    const omitted = this.indexes.length - rows.length;
    getElement("function-rows").replaceChildren(...rows);
    Object.assign(getElement("more"), {
      hidden: !omitted,
      textContent: `Show more of the other ${formatCount(omitted)}`,
    });
    for (const header of this.element.querySelectorAll("th")) {
      const isSorted = sort.endsWith(header.querySelector("button")?.value ?? " ");
      const isAscending = sort.startsWith("-") !== sort.endsWith("name");
      header.ariaSort = isSorted ? (isAscending ? "ascending" : "descending") : null;
    }
    if (this.selected !== previous)
      rows[this.indexes.indexOf(this.selected)]?.scrollIntoView({ block: "nearest" });
    this.showSelected();
    showLegend([]);
  }

  /** @param {number} step */
  stepToMatch(step) {
    const row = clamp(this.indexes.indexOf(this.selected) + step, 0, this.indexes.length - 1);
    this.rowLimit = Math.max(this.rowLimit, row + 1);
    if (this.indexes.length) this.select(this.indexes[row], true);
  }

  goBack() {
    return false;
  }

  /** @param {string} key */
  handleKey(key) {
    const func = this.model.data.functions[this.selected];
    if (!func) return false;
    if (key === "ArrowDown" || key === "ArrowUp") this.stepToMatch(key === "ArrowUp" ? -1 : 1);
    else if (key === "Enter" || key === "s")
      this.setState({ view: "source", ...getFunctionState(func) });
    else if (key === "f") this.setState({ view: "flame", search: func.name });
    else if (key === "c") navigator.clipboard?.writeText(func.name);
    else return false;
    return true;
  }
}
