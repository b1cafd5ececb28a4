// Finds functions by the rules of analysis/function_lookup.c, which `--focus` uses.

/** @import { Data, Func } from "./data.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} ofFunction
 * @property {Uint8Array} ofPath
 * @property {boolean} isSubstring no function has that name, so these are all that contain it
 */

// Only the functions with the best quality match.
const Quality = { NONE: 0, SUBSTRING: 1, PATTERN: 2, SUFFIX: 3, EXACT: 4 };

/** @param {string} text */
const removeSpaces = (text) => text.replaceAll(" ", "");

/** @type {(query: string, name: string) => number} */
function matchSuffix(query, name) {
  if (!name.endsWith(query)) return Quality.NONE;
  if (name.length === query.length) return Quality.EXACT;
  return ":./".includes(name[name.length - query.length - 1]) ? Quality.SUFFIX : Quality.NONE;
}

/**
 * Returns a test for a pattern with `*`, which may omit outer scopes. A regular expression would
 * backtrack for minutes on a long template name.
 *
 * @param {string} pattern
 */
function compilePattern(pattern) {
  const [first, ...middle] = pattern.split("*");
  const last = middle.pop() ?? "";
  /** @param {string} name */
  return (name) => {
    let offset = name.indexOf(first);
    while (offset > 0 && !":./".includes(name[offset - 1]))
      offset = name.indexOf(first, offset + 1);
    if (offset < 0) return false;
    offset += first.length;
    for (const part of middle) {
      offset = name.indexOf(part, offset);
      if (offset < 0) return false;
      offset += part.length;
    }
    return name.length - last.length >= offset && name.endsWith(last);
  };
}

/** @type {WeakMap<Func, string[]>} */
const normalizedNames = new WeakMap();

/**
 * Returns the spellings of `func` without spaces. Folded functions are named "a [or b or c]".
 *
 * @param {Func} func
 */
function getSpellings(func) {
  const { name, templateName, shortName, plainName, qualifier } = func;
  const alternatives = /^(.*?) \[or (.*)\]$/.exec(name)?.slice(1) ?? [];
  const spellings =
    normalizedNames.get(func) ??
    [
      name,
      templateName,
      shortName,
      plainName,
      ...(qualifier ? [`${shortName}[${qualifier}]`] : []),
      ...alternatives.flatMap((list) => list.split(" or ")),
    ].map(removeSpaces);
  normalizedNames.set(func, spellings);
  return spellings;
}

/** @type {(text: string) => (func: Func) => number} */
function compileQuery(text) {
  const [, source, flags] = /^\/(.+)\/(i?)$/.exec(text) ?? [];
  if (source) {
    const expression = new RegExp(source, flags);
    return ({ shortName }) => (expression.test(shortName) ? Quality.PATTERN : Quality.NONE);
  }
  const query = removeSpaces(text);
  const lower = query.toLowerCase();
  const matchesPattern = query.includes("*") ? compilePattern(query) : () => false;
  // Patterns never see parameters, and see template arguments only if they have some.
  const firstPatternIndex = query.includes("<") ? 1 : 2;
  return (func) => {
    const spellings = getSpellings(func);
    let best = Quality.NONE;
    for (const [index, name] of spellings.entries()) {
      best = Math.max(best, matchSuffix(query, name));
      if (index >= firstPatternIndex && matchesPattern(name)) best ||= Quality.PATTERN;
    }
    return best || (spellings[3].toLowerCase().includes(lower) ? Quality.SUBSTRING : Quality.NONE);
  };
}

/**
 * Throws if `query` is an invalid /regular expression/.
 *
 * @type {(data: Data, query: string) => Matches}
 */
export function findMatches(data, query) {
  const qualities = Uint8Array.from(data.functions, compileQuery(query));
  const best = qualities.reduce((left, right) => Math.max(left, right), Quality.SUBSTRING);
  const ofFunction = qualities.map((quality) => Number(quality === best));
  const { count, starts, steps } = data.paths;
  const ofLocation = Uint8Array.from(data.functionOfLocation, (id) => ofFunction[id]);
  const ofPath = new Uint8Array(count);
  for (let path = 0; path < count; path++) {
    let offset = starts[path];
    while (offset < starts[path + 1] && !ofLocation[steps[offset]]) offset++;
    ofPath[path] = Number(offset < starts[path + 1]) || ofFunction[data.paths.selfFunction[path]];
  }
  return { ofFunction, ofPath, isSubstring: best === Quality.SUBSTRING };
}
