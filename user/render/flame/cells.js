// Table cells that show a weight or a change.

import { createElement } from "./display.js";
import { formatChange, formatShare } from "./format.js";
import { computeChange } from "./selection.js";

/** @import { Model } from "./model.js" */

/**
 * Returns a cell with a weight and its share of `total`, or with a change.
 *
 * @type {(model: Model, getSum: (name: string) => number, total: number) => HTMLElement}
 */
export function createWeightCell({ unit, isComparison }, getSum, total) {
  if (isComparison) {
    const change = computeChange(getSum);
    const direction = change.after > change.before ? "grew" : "shrank";
    const className = `change ${change.isNoise ? "noise" : direction}`;
    const title = `${unit.format(change.before)} → ${unit.format(change.after)}`;
    return createElement("td", { className, title }, formatChange(unit, change));
  }
  const weight = getSum("width");
  const cell = createElement("td", { className: "weight" });
  if (!weight) return cell;
  cell.append(
    createElement("b", {}, formatShare(weight, total)),
    " ",
    createElement("span", {}, unit.format(weight)),
  );
  cell.style.setProperty("--share", `${(100 * weight) / total}%`);
  return cell;
}

/**
 * Returns a key that orders by weight, or by the size of a change with noise last.
 *
 * @type {(model: Model, getSum: (name: string) => number) => number}
 */
export function getSortKey({ isComparison }, getSum) {
  if (!isComparison) return getSum("width");
  const { before, after, isNoise } = computeChange(getSum);
  const size = Math.abs(after - before);
  return isNoise ? -1 / (1 + size) : size;
}
