// The content of a flame graph box's tooltip.

import { getFunctionCosts } from "./costs.js";
import { formatChange, formatPlural, formatShare } from "./format.js";
import { computeChange } from "./selection.js";

/** @import { Model } from "./model.js" */
/** @import { TooltipRows } from "./tooltip.js" */
/** @import { Tree, TreeNode } from "./tree.js" */

/** @typedef {(name: string) => number} GetSum */

const MAX_LINES = 3;
const MAX_HEADING_LENGTH = 80;
const MARKER_NOTES = new Map([
  ["[truncated]", "The outer frames of these stacks could not be found."],
  ["[lost]", "These samples were taken, but their stacks were dropped."],
]);

/**
 * Returns labelled sums, of which the first is the box's width. An inverted box is the self weight
 * of its leaf function under one chain of callers, so its own function's costs follow separately.
 *
 * @type {(model: Model, tree: Tree, node: TreeNode) => [string, GetSum][]}
 */
function listSums({ data, series }, tree, node) {
  /** @type {GetSum} */
  const getWidth = (name) => tree.getTotal(node, name);
  if (!tree.inverted || !node.parent) {
    return [
      ["Total", getWidth],
      ["Self", (name) => tree.getSelf(node, name)],
    ];
  }
  /** @type {(cost: "self" | "total") => GetSum} */
  const getCost = (cost) => (name) =>
    getFunctionCosts(data, series[name])[cost][tree.getFunctionIndex(node)];
  let leaf = node;
  while (leaf.parent?.parent) leaf = leaf.parent;
  /** @type {[string, GetSum][]} */
  const sums = [
    ["Self", node === leaf ? getWidth : getCost("self")],
    ["Total", getCost("total")],
  ];
  const { shortName } = data.functions[tree.getFunctionIndex(leaf)];
  return node === leaf ? sums : [[`In ${shortName.slice(-30)}`, getWidth], ...sums];
}

/** @type {(model: Model, tree: Tree, node: TreeNode) => TooltipRows} */
function getWeightRows(model, tree, node) {
  const { unit } = model;
  const sums = listSums(model, tree, node);
  if (!model.isComparison) {
    return sums.map(([label, getSum]) => [
      label,
      [
        unit.format(getSum("width")),
        formatShare(getSum("width"), tree.getTotal(tree.root)),
        formatPlural(getSum("count"), "sample"),
      ].join(" · "),
    ]);
  }
  const change = computeChange(sums[0][1]);
  /** @type {TooltipRows} */
  const others = sums
    .slice(1)
    .map(([label, getSum]) => [`${label} change`, formatChange(unit, computeChange(getSum))]);
  return [
    ["Before", unit.format(change.before)],
    ["After", unit.format(change.after)],
    ["Change", formatChange(unit, change)],
    ["Noise", `±${unit.format(change.noise)}`],
    ...others,
  ];
}

/** @type {(tree: Tree, node: TreeNode) => TooltipRows} */
function getLocationRows(tree, node) {
  const { func, inlined } = tree.data.symbols[node.symbol];
  const { name, kind } = tree.data.functions[func];
  const locations = tree.getLocations(node);
  const lines = locations.filter(({ file }) => file).slice(0, MAX_LINES);
  /** @type {TooltipRows} */
  const rows = lines.map(({ file, line, width }, i) => {
    const share = locations.length > 1 ? ` · ${formatShare(width, tree.getTotal(node))}` : "";
    return [i ? "" : "Source", `${file}${line ? `:${line}` : ""}${share}`];
  });
  if (locations[0]?.modulePath)
    rows.unshift([inlined ? "Inlined in" : "Module", locations[0].modulePath]);
  const note = kind === "marker" && MARKER_NOTES.get(name);
  return note ? [...rows, ["Note", note]] : rows;
}

/** @type {(model: Model, tree: Tree, node: TreeNode) => {heading: string, rows: TooltipRows}} */
export function describeBox(model, tree, node) {
  const rows = getWeightRows(model, tree, node);
  if (node.parent) rows.push(...getLocationRows(tree, node));
  const name = tree.getName(node);
  const shortName = model.data.functions[tree.getFunctionIndex(node)]?.shortName || name;
  const isLong = name.length > MAX_HEADING_LENGTH && shortName !== name;
  return { heading: isLong ? shortName : name, rows, ...(isLong && { footnote: name }) };
}
