// The thread selection panel.

import { createElement, getElement, getInput } from "./display.js";
import { formatCount, formatPlural } from "./format.js";
import { formatThreads } from "./state.js";

/** @import { Thread } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { SetState } from "./state.js" */

const MAX_LISTED = 200;

/** @param {Thread} thread */
export function describeThread({ tid, pid, process, command }) {
  return pid ? `${tid === pid ? pid : `${pid}/${tid}`} · ${command || process}` : "";
}

export class ThreadPicker {
  panel = getElement("threads-panel");
  filter = getInput("threads-filter");

  /**
   * @param {Model} model
   * @param {SetState} setState
   */
  constructor(model, setState) {
    this.model = model;
    this.threads = model.data.threads;
    this.selected = model.filter.threads;
    this.setState = setState;
    this.filter.addEventListener("input", () => this.fillList());
    getElement("threads-button").addEventListener("click", () =>
      this.setOpen(Boolean(this.panel.hidden)),
    );
    getElement("threads-none").addEventListener("click", () => this.selectThreads(() => false));
    getElement("threads-listed").addEventListener("click", () =>
      this.selectThreads((id) => this.matchesFilter(id)),
    );
    document.addEventListener("pointerdown", ({ target }) => {
      if (!getElement("thread-picker").contains(/** @type {Node} */ (target))) this.setOpen(false);
    });
  }

  /** @param {boolean} open */
  setOpen(open) {
    this.panel.hidden = !open;
    getElement("threads-button").ariaExpanded = String(open);
    if (!open) return;
    this.fillList();
    this.filter.focus();
  }

  /** @param {(id: number) => boolean} isSelected */
  selectThreads(isSelected) {
    this.selected = this.selected.map((_, id) => Number(isSelected(id)));
    this.setState({ threads: formatThreads(this.selected) });
  }

  /** @param {number} id */
  matchesFilter(id) {
    const text = `${this.threads[id].name} ${describeThread(this.threads[id])}`;
    return text.toLowerCase().includes(this.filter.value.toLowerCase());
  }

  /** @param {number} id */
  createRow(id) {
    const about = describeThread(this.threads[id]);
    const onchange = () =>
      this.selectThreads((other) => (other === id) !== Boolean(this.selected[other]));
    const checked = Boolean(this.selected[id]);
    return createElement(
      "label",
      { className: "thread", title: about },
      createElement("input", { type: "checkbox", value: String(id), checked, onchange }),
      createElement("span", { className: "name" }, this.threads[id].name),
      createElement("span", { className: "about" }, about),
      createElement("span", {}, this.model.unit.format(this.model.ofThread[id])),
      createElement(
        "button",
        { onclick: () => this.selectThreads((other) => other === id) },
        "only",
      ),
    );
  }

  fillList() {
    const ids = [...this.threads.keys()].filter((id) => this.matchesFilter(id));
    ids.sort((left, right) => this.model.ofThread[right] - this.model.ofThread[left]);
    /** @type {HTMLElement[]} */
    const rows = ids.slice(0, MAX_LISTED).map((id) => this.createRow(id));
    if (ids.length > MAX_LISTED) {
      rows.push(
        createElement("p", {}, `and ${formatCount(ids.length - MAX_LISTED)} more: use the filter`),
      );
    }
    getElement("threads-list").replaceChildren(...rows);
    getElement("threads-listed").textContent = this.filter.value ? "These" : "All";
  }

  /** @param {Model} model */
  show(model) {
    const selected = model.filter.threads;
    Object.assign(this, { model, selected });
    for (const box of getElement("threads-list").querySelectorAll("input"))
      box.checked = Boolean(selected[Number(box.value)]);
    const count = selected.reduce((sum, flag) => sum + flag, 0);
    const narrowed = count < selected.length;
    const part = narrowed ? `${formatCount(count)} of ` : "";
    getElement("threads-button").textContent =
      `${part}${formatPlural(selected.length, "thread")} ▾`;
    getElement("threads-button").classList.toggle("narrowed", narrowed);
  }
}
