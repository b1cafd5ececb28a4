// The tooltip, which all views share.

import { createElement, getElement } from "./display.js";

/** @typedef {[string, string][]} TooltipRows */

/**
 * Shows the tooltip next to the window coordinates (x, y), within the window.
 *
 * @param {{heading: string, rows: TooltipRows, footnote?: string}} content
 * @param {number} x
 * @param {number} y
 */
export function showTooltip({ heading, rows, footnote = "" }, x, y) {
  const cells = rows.flatMap(([term, text]) => [
    createElement("dt", {}, term),
    createElement("dd", {}, text),
  ]);
  getElement("tooltip").replaceChildren(
    createElement("h2", {}, heading),
    createElement("dl", {}, ...cells),
    createElement("p", { hidden: !footnote }, footnote),
  );
  moveTooltip(x, y);
}

/** @type {(x: number, y: number) => void} */
export function moveTooltip(x, y) {
  const tooltip = getElement("tooltip");
  tooltip.hidden = false;
  const left = Math.min(x + 12, innerWidth - tooltip.offsetWidth - 8);
  const fitsBelow = y + 18 + tooltip.offsetHeight < innerHeight;
  const top = fitsBelow ? y + 18 : Math.max(y - 14 - tooltip.offsetHeight, 0);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

export function hideTooltip() {
  getElement("tooltip").hidden = true;
}
