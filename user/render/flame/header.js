// The title, the switches and the status line.

import { describeBins } from "./bins.js";
import { createElement, getElement, getInput } from "./display.js";
import { formatChange, formatDuration, formatPlural, formatShare } from "./format.js";
import { computeChange, getBaselineScale, listSampledMeasures } from "./selection.js";

/** @import { Data } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { SetState } from "./state.js" */

const MEASURE_LABELS = new Map([
  ["CPU time", "CPU"],
  ["waiting", "Off CPU"],
  ["thread time", "Wall"],
]);

/**
 * Returns a thread of the process that ran the most, or that waited the most if none ran.
 *
 * @param {Data} data
 */
function findBusiestThread({ cells, threads, paths }) {
  const [running, waiting] = [0, 1].map(() => new Float64Array(threads.length));
  for (let i = 0; i < cells.length; i++) {
    if (!cells.type[i] && !paths.waitKind[cells.path[i]])
      running[cells.thread[i]] += cells.weight[i];
    else waiting[cells.thread[i]] += cells.weight[i];
  }
  const weights = running.some(Boolean) ? running : waiting;
  /** @type {Map<number, number>} */
  const weightOfPid = new Map();
  for (const [id, { pid }] of threads.entries())
    weightOfPid.set(pid, (weightOfPid.get(pid) ?? 0) + weights[id]);
  weightOfPid.delete(0);
  const [busiest] = [...weightOfPid].sort((left, right) => right[1] - left[1]);
  return { thread: threads.findLast(({ pid }) => pid === busiest?.[0]), count: weightOfPid.size };
}

/** @param {Data} data */
export function showHeading(data) {
  const length = formatDuration(data.recordedNs);
  const { thread, count } = findBusiestThread(data);
  const title = data.isDifference
    ? data.inputNames.join(" → ")
    : thread?.command || thread?.process || "Profile";
  const details = data.isDifference
    ? [`recordings of ${formatDuration(data.recordedBeforeNs)} and ${length}`]
    : [
        count > 1 && `busiest of ${count} processes`,
        length,
        data.hostName,
        data.start.getTime() && data.start.toLocaleString(),
      ];
  document.title = `${title} · unspool`;
  Object.assign(getElement("title"), { title, textContent: title });
  getElement("subtitle").textContent = details.filter(Boolean).join(" · ");
}

/** @type {(data: Data, setState: SetState) => void} */
export function addSwitches(data, setState) {
  /** @type {(id: string, key: string, labels: string[][]) => void} */
  const addSwitch = (id, key, labels) => {
    const buttons = labels.map(([value, label]) =>
      createElement(
        "button",
        { name: key, value, onclick: () => setState({ [key]: value }) },
        label,
      ),
    );
    if (buttons.length > 1) getElement(id).append(...buttons);
  };
  const { all, user, language } = data.paths.inFrameSet;
  /** @type {(left: Uint32Array, right: Uint32Array) => boolean} */
  const differ = (left, right) => left.some((path, index) => path !== right[index]);
  const views = { flame: "Flame graph", table: "Table", source: "Source" };
  const frameSets = {
    all: "All frames",
    ...(differ(all, user) && { user: "User" }),
    ...(differ(user, language) && { language: "Language" }),
  };
  const measures = listSampledMeasures(data).map(({ name, description }) => [
    name,
    MEASURE_LABELS.get(description) ?? description,
  ]);
  addSwitch(
    "views",
    "view",
    Object.entries(data.isDifference ? views : { ...views, timeline: "Timeline" }),
  );
  addSwitch("measures", "measure", measures);
  addSwitch("frames", "frames", Object.entries(frameSets));
  addSwitch("widths", "widths", Object.entries({ before: "Before", both: "Both", after: "After" }));
  addSwitch("directions", "direction", Object.entries({ down: "Top down", up: "Inverted" }));
}

/** @type {(model: Model, isIncluded?: Uint8Array) => string} */
function describeChange({ unit, getSum }, isIncluded) {
  const change = computeChange((name) => getSum(name, isIncluded));
  const amounts = `${unit.format(change.before)} → ${unit.format(change.after)} ${unit.name}`;
  return `${amounts}: ${formatChange(unit, change)}`;
}

/**
 * A stack counts once, however many of its frames match.
 *
 * @param {Model} model
 */
function describeMatches(model) {
  const { matches, unit, getSum } = model;
  if (!matches) return model.searchError;
  if (!matches.ofFunction.includes(1)) return "No function matches";
  const label = matches.isSubstring ? "Names that contain it" : "Matched";
  if (model.isComparison) return `${label}: ${describeChange(model, matches.ofPath)}`;
  const weight = getSum("width", matches.ofPath);
  return `${label}: ${unit.format(weight)} · ${formatShare(weight, getSum("width"))}`;
}

/** @param {Model} model */
function describeBaseline({ data, baseline, range }) {
  if (!baseline || data.isDifference) return "";
  const scale = range ? getBaselineScale(data, baseline, range) : 1;
  const note = scale === 1 ? "" : `, scaled by ${scale.toPrecision(3)}`;
  return `Before: ${describeBins(data, baseline)}${range ? note : "; now select another range"}`;
}

/** @type {(model: Model, view: string) => void} */
export function showStatus(model, view) {
  const { data, state, unit, getSum, range, isComparison } = model;
  /** @type {Record<string, string>} */
  const selected = { ...state, view, frames: model.frames, measure: model.filter.measure.name };
  /** @type {(id: string, text: string) => void} */
  const showChip = (id, text) =>
    Object.assign(getElement(id), { hidden: !text, textContent: text });
  for (const button of document.querySelectorAll("button"))
    if (button.closest(".switch"))
      button.ariaPressed = String(selected[button.name] === button.value);
  getElement("directions").hidden = view !== "flame";
  getElement("widths").hidden = view !== "flame" || !isComparison;
  if (getInput("search").value !== state.search) getInput("search").value = state.search;
  getElement("total").textContent = isComparison
    ? describeChange(model)
    : `${unit.format(getSum("width"))} ${unit.name} in ${formatPlural(getSum("count"), "sample")}`;
  getElement("matched").textContent = describeMatches(model);
  showChip("baseline", describeBaseline(model));
  showChip("range", range && !data.isDifference ? describeBins(data, range) : "");
  getElement("compare").hidden = !range || Boolean(model.baseline);
  // The view that has these shows them again.
  showChip("zoom", "");
  showChip("window", "");
}
