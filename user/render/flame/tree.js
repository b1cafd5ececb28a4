// The call tree, expanded lazily. A node is the range of `order` that holds the paths through it,
// so its weight is the difference of two prefix sums. Selecting other threads or times changes only
// the sums, not the tree.

/** @import { Data } from "./data.js" */
/** @import { Series } from "./selection.js" */

/**
 * @typedef {object} TreeNode
 * @property {TreeNode | null} parent
 * @property {number} symbol -1 at the root
 * @property {number} depth
 * @property {number} first
 * @property {number} end
 * @property {TreeNode[] | null} children
 */

export class Tree {
  /** @type {Series} Its `width` determines the layout. */
  series = {};
  /** @type {Map<string, Float64Array>} */
  sums = new Map();

  /**
   * @param {Data} data
   * @param {Uint32Array} pathMap the tree has the paths that this maps the cells to
   * @param {boolean} inverted
   */
  constructor(data, pathMap, inverted) {
    const isUsed = new Uint8Array(data.paths.count);
    for (let i = 0; i < data.cells.length; i++) isUsed[pathMap[data.cells.path[i]]] = 1;
    this.data = data;
    this.inverted = inverted;
    this.order = data.paths.inFrameSet.all.filter((path) => isUsed[path]);
    const end = this.order.length;
    /** @type {TreeNode} */
    this.root = { parent: null, symbol: -1, depth: 0, first: 0, end, children: null };
    this.scratch = new Uint32Array(end);
    this.keys = new Uint32Array(end);
    this.slots = new Uint32Array(data.symbols.length + 1);
  }

  /** @param {Series} series */
  setSeries(series) {
    if (series !== this.series) this.sums.clear();
    this.series = series;
  }

  /** @type {(sums: Float64Array, amounts: Float64Array, first: number, end: number) => void} */
  accumulateSums(sums, amounts, first, end) {
    for (let i = first; i < end; i++) sums[i + 1] = sums[i] + amounts[this.order[i]];
  }

  /** @param {string} name */
  getPrefixSums(name) {
    let sums = this.sums.get(name);
    if (!sums) {
      sums = new Float64Array(this.order.length + 1);
      this.sums.set(name, sums);
      this.accumulateSums(sums, this.series[name], 0, this.order.length);
    }
    return sums;
  }

  /** @param {{first: number, end: number}} node */
  getTotal(node, name = "width") {
    const sums = this.getPrefixSums(name);
    return sums[node.end] - sums[node.first];
  }

  /**
   * Returns the weight of the paths that end at `node`.
   *
   * @param {TreeNode} node
   */
  getSelf(node, name = "width") {
    const childrenEnd = this.getChildren(node).at(-1)?.end ?? node.first;
    return this.getTotal({ first: childrenEnd, end: node.end }, name);
  }

  /**
   * Returns the location of `path` at `depth`, or -1 if the path is shorter.
   *
   * @type {(path: number, depth: number) => number}
   */
  getLocationAt(path, depth) {
    const { starts, steps } = this.data.paths;
    if (depth > starts[path + 1] - starts[path]) return -1;
    return steps[this.inverted ? starts[path + 1] - depth : starts[path] + depth - 1];
  }

  /**
   * The first call sorts the node's range by the next symbol, with the paths that end at `node` last.
   *
   * @type {(node: TreeNode) => TreeNode[]}
   */
  getChildren(node) {
    if (node.children) return node.children;
    const { order, scratch, keys, slots } = this;
    const { symbolOfLocation } = this.data;
    const ended = slots.length - 1;
    const depth = node.depth + 1;
    const symbols = [];
    for (let i = node.first; i < node.end; i++) {
      const location = this.getLocationAt(order[i], depth);
      keys[i] = location < 0 ? ended : symbolOfLocation[location];
      if (!slots[keys[i]]++) symbols.push(keys[i]);
    }
    node.children = [];
    let first = node.first;
    for (const symbol of symbols.sort((left, right) => left - right)) {
      const end = first + slots[symbol];
      if (symbol !== ended)
        node.children.push({ parent: node, symbol, depth, first, end, children: null });
      slots[symbol] = first;
      first = end;
    }
    if (symbols.length > 1) {
      for (let i = node.first; i < node.end; i++) scratch[slots[keys[i]]++] = order[i];
      order.set(scratch.subarray(node.first, node.end), node.first);
      for (const [name, sums] of this.sums) {
        this.accumulateSums(sums, this.series[name], node.first, node.end - 1);
      }
    }
    for (const symbol of symbols) slots[symbol] = 0;
    return node.children;
  }

  /**
   * Returns "PATH.DEPTH" for a path through `node`, or "" for the root.
   *
   * @param {TreeNode} node
   */
  getNodeKey(node) {
    return node.parent ? `${this.order[node.first]}.${node.depth}` : "";
  }

  /**
   * Returns the node for `key`. If the selection has emptied it, returns its nearest other ancestor.
   *
   * @param {string} key
   */
  findNode(key) {
    const [path, depth] = key.split(".").map(Number);
    let node = this.root;
    while (node.depth < depth) {
      const symbol = this.data.symbolOfLocation[this.getLocationAt(path, node.depth + 1)];
      const child = this.getChildren(node).find((other) => other.symbol === symbol);
      if (!child || !this.getTotal(child)) break;
      node = child;
    }
    return node;
  }

  /**
   * Returns the index of the function of `node`, or -1 for the root.
   *
   * @param {TreeNode} node
   */
  getFunctionIndex(node) {
    return node.parent ? this.data.symbols[node.symbol].func : -1;
  }

  /** @param {TreeNode} node */
  getName(node) {
    return this.data.functions[this.getFunctionIndex(node)]?.name ?? "all";
  }

  /**
   * Returns the width of `node` by source location, widest first.
   *
   * @param {TreeNode} node
   */
  getLocations(node) {
    /** @type {Map<number, number>} */
    const widths = new Map();
    for (const path of this.order.subarray(node.first, node.end)) {
      const location = this.getLocationAt(path, node.depth);
      const width = this.series.width[path];
      if (width) widths.set(location, (widths.get(location) ?? 0) + width);
    }
    return [...widths]
      .sort((left, right) => right[1] - left[1])
      .map(([location, width]) => ({ ...this.data.locations[location], width }));
  }
}
