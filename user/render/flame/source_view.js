// The selected function's weight for each source line, with the text if it was embedded.

import { createWeightCell } from "./cells.js";
import { showLegend } from "./colors.js";
import { getLineCosts } from "./costs.js";
import { createElement, getElement } from "./display.js";
import { formatFunction } from "./format.js";
import { findSelectedFunction, listFunctions } from "./table_view.js";

/** @import { LineCost } from "./costs.js" */
/** @import { Model } from "./model.js" */
/** @import { SetState } from "./state.js" */

const CONTEXT_LINES = 4;

/**
 * Returns the sampled line numbers in order, and those around them up to `lineCount`.
 *
 * @type {(costs: LineCost[], lineCount: number) => number[]}
 */
function listLineNumbers(costs, lineCount) {
  const numbers = new Set(costs.map(({ line }) => line));
  for (const { line } of costs.filter((cost) => cost.line)) {
    const last = Math.min(line + CONTEXT_LINES, lineCount);
    for (let number = Math.max(line - CONTEXT_LINES, 1); number <= last; number++)
      numbers.add(number);
  }
  return [...numbers].sort((left, right) => left - right);
}

/** @type {(model: Model, file: string, costs: LineCost[], total: number) => HTMLElement[]} */
function createListing(model, file, costs, total) {
  const source = model.data.sources.find((other) => other.file === file);
  const costOfLine = new Map(costs.map((cost) => [cost.line, cost]));
  const rows = listLineNumbers(costs, source?.lines.length ?? 0).map((number, index, numbers) => {
    const cost = costOfLine.get(number);
    const followsGap = source && index && numbers[index - 1] < number - 1;
    return createElement(
      "tr",
      { className: followsGap ? "gap" : "" },
      ...[cost?.self, cost?.total].map((sums) =>
        sums ? createWeightCell(model, sums.get, total) : createElement("td", {}),
      ),
      createElement("td", { className: "line" }, number ? String(number) : "unknown"),
      createElement("td", { className: "code" }, source?.lines[number - 1] ?? ""),
    );
  });
  const headings = ["Self", "Total", "Line", ""].map((text) => createElement("th", {}, text));
  const warning = "This file was modified after the recording, so its lines may have moved.";
  return [
    createElement("h3", {}, file || "Unknown file"),
    createElement("p", { className: "warning", hidden: !source?.isNewer }, warning),
    createElement(
      "table",
      {},
      createElement("thead", {}, createElement("tr", {}, ...headings)),
      createElement("tbody", {}, ...rows),
    ),
  ];
}

export class SourceView {
  keys = { T: "table" };
  element = getElement("source");

  /**
   * @param {Model} _model
   * @param {SetState} setState
   */
  constructor(_model, setState) {
    this.setState = setState;
  }

  /** @param {Model} model */
  show(model) {
    const { data, series } = model;
    const selected = findSelectedFunction(model);
    const func = selected < 0 ? listFunctions(model, "self")[0] : selected;
    const costs = getLineCosts(data, series, func);
    const total = model.getSum("width");
    const heaviestFirst = costs.toSorted(
      (left, right) => right.total.get("width") - left.total.get("width"),
    );
    const listings = [...new Set(heaviestFirst.map(({ file }) => file))].flatMap((file) =>
      createListing(
        model,
        file,
        costs.filter((cost) => cost.file === file),
        total,
      ),
    );
    const name = data.functions[func] ? formatFunction(data.functions[func]) : "No function";
    const hasText = costs.some(({ file }) => data.sources.some((source) => source.file === file));
    const note = !costs.some(({ line }) => line)
      ? "The selected samples have no source lines for this function."
      : data.sources.length
        ? "The source file was not found when this page was written."
        : "For the source text, write the page with --embed-source.";
    this.element.replaceChildren(
      createElement("h2", {}, name),
      createElement("p", { className: "note", hidden: hasText }, note),
      ...listings,
    );
    showLegend([]);
  }

  stepToMatch() {}

  goBack() {
    this.setState({ view: "table" });
    return true;
  }

  /** @param {string} key */
  handleKey(key) {
    return key === "t" && this.goBack();
  }
}
