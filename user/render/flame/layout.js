// Lays out the boxes of a flame graph.

/** @import { Tree, TreeNode } from "./tree.js" */

/**
 * @typedef {object} Box
 * @property {TreeNode} node for merged children, their parent
 * @property {number} mergedCount 0 for the box of one node
 * @property {number} depth
 * @property {number} x
 * @property {number} width
 */

const MIN_WIDTH = 0.5;

/**
 * Children narrower than MIN_WIDTH merge into a last box, so that they are not mistaken for the
 * parent's self time. Boxes are sorted by width in the inverted graph, and otherwise by name.
 *
 * @type {(tree: Tree, parent: Box, scale: number) => Box[]}
 */
function layOutChildren(tree, parent, scale) {
  const children = tree.getChildren(parent.node);
  const sums = tree.getPrefixSums("width");
  const depth = parent.depth + 1;
  const boxes = [];
  const merged = { node: parent.node, mergedCount: 0, depth, x: 0, width: 0 };
  for (const node of children) {
    const width = (sums[node.end] - sums[node.first]) * scale;
    if (width >= MIN_WIDTH) {
      boxes.push({ node, mergedCount: 0, depth, x: 0, width });
    } else if (width > 0) {
      merged.mergedCount++;
      merged.width += width;
    }
  }
  if (tree.inverted) boxes.sort((left, right) => right.width - left.width);
  if (merged.mergedCount) boxes.push(merged);
  let x = parent.x;
  for (const box of boxes) {
    box.x = x;
    x += box.width;
  }
  return boxes;
}

/**
 * Returns the rows from the root down, each ordered from left to right.
 *
 * @type {(tree: Tree, focus: TreeNode, width: number) => Box[][]}
 */
export function layOutRows(tree, focus, width) {
  /** @type {Box[][]} */
  const rows = [];
  if (!tree.getTotal(focus)) return rows;
  for (let node = /** @type {TreeNode | null} */ (focus); node; node = node.parent)
    rows[node.depth] = [{ node, mergedCount: 0, depth: node.depth, x: 0, width }];
  const scale = width / tree.getTotal(focus);
  for (;;) {
    const row = rows[rows.length - 1].flatMap((box) =>
      box.mergedCount ? [] : layOutChildren(tree, box, scale),
    );
    if (!row.length) return rows;
    rows.push(row);
  }
}
