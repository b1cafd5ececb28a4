// Connects the state to the views, and dispatches keys.

import { loadData } from "./data.js";
import { createElement, getElement, getInput } from "./display.js";
import { FlameView } from "./flame_view.js";
import { addSwitches, showHeading, showStatus } from "./header.js";
import { ModelBuilder } from "./model.js";
import { Overview } from "./overview.js";
import { SourceView } from "./source_view.js";
import { Store } from "./state.js";
import { TableView } from "./table_view.js";
import { ThreadPicker } from "./threads.js";
import { TimelineView } from "./timeline_view.js";
import { hideTooltip } from "./tooltip.js";

/** @import { Data } from "./data.js" */

const VIEW_CLASSES = {
  flame: FlameView,
  table: TableView,
  source: SourceView,
  timeline: TimelineView,
};

/** @typedef {keyof typeof VIEW_CLASSES} ViewName */

class Page {
  store = new Store(() => this.update());
  search = getInput("search");
  /** @type {Partial<Record<ViewName, InstanceType<(typeof VIEW_CLASSES)[ViewName]>>>} */
  views = {};

  /** @param {Data} data */
  constructor(data) {
    const { setState } = this.store;
    this.builder = new ModelBuilder(data);
    this.model = this.builder.build(this.store.state);
    getElement("overview").hidden = data.isDifference;
    getElement("thread-picker").hidden = data.isDifference;
    this.overview = new Overview(this.model, setState);
    this.picker = new ThreadPicker(this.model, setState);
    showHeading(data);
    addSwitches(data, setState);
    this.addListeners();
    this.update();
  }

  /** @returns {ViewName} */
  getViewName() {
    const { view } = this.store.state;
    const isAvailable =
      Object.hasOwn(VIEW_CLASSES, view) && !(view === "timeline" && this.model.data.isDifference);
    return isAvailable ? /** @type {ViewName} */ (view) : "flame";
  }

  getView() {
    const name = this.getViewName();
    this.views[name] ??= new VIEW_CLASSES[name](this.model, this.store.setState);
    return this.views[name];
  }

  focusView() {
    this.getView().element.focus({ preventScroll: true });
  }

  addListeners() {
    const { store } = this;
    const { setState } = store;
    /** @type {Record<string, () => void>} */
    const actions = {
      theme: () => setState({ theme: this.model.palette.dark ? "light" : "dark" }),
      range: () => setState({ range: "", window: "" }),
      baseline: () => setState({ baseline: "" }),
      compare: () => setState({ baseline: store.state.range, range: "" }),
    };
    for (const [id, action] of Object.entries(actions))
      getElement(id).addEventListener("click", action);
    this.search.addEventListener("input", () => setState({ search: this.search.value }, true));
    // A clicked button gives up the focus, or it would receive the next Enter.
    document.addEventListener("click", ({ target, detail }) => {
      if (detail && target instanceof HTMLButtonElement) target.blur();
    });
    document.addEventListener("keydown", (event) => {
      if (!event.altKey && this.handleKey(event)) event.preventDefault();
    });
    addEventListener("resize", () => store.requestUpdate());
  }

  /** Undoes one thing: the open thread panel, a zoom, the search, the range or the baseline. */
  handleEscape() {
    const { state, setState } = this.store;
    const isSearching = document.activeElement === this.search && state.search;
    if (!this.picker.panel.hidden) this.picker.setOpen(false);
    else if (isSearching || !this.getView().goBack())
      setState(state.search ? { search: "" } : state.range ? { range: "" } : { baseline: "" });
    this.focusView();
  }

  /** @param {KeyboardEvent} event */
  handleKey({ key, target, ctrlKey, metaKey, shiftKey }) {
    const isCommand = ctrlKey || metaKey;
    const isTyping = target instanceof HTMLInputElement;
    const letter = key.length === 1 ? key.toLowerCase() : key;
    if (key === "Escape") {
      this.handleEscape();
    } else if (isCommand ? key === "f" : key === "/" && !isTyping) {
      this.search.focus();
      this.search.select();
    } else if (
      target === this.search ? key === "Enter" : letter === "n" && !isTyping && !isCommand
    ) {
      this.focusView();
      this.getView().stepToMatch(shiftKey ? -1 : 1);
    } else {
      const isForButton = key === "Enter" && target instanceof HTMLButtonElement;
      return !isCommand && !isTyping && !isForButton && this.getView().handleKey(letter);
    }
    return true;
  }

  update() {
    const model = this.builder.build(this.store.state);
    const name = this.getViewName();
    this.model = model;
    document.documentElement.classList.toggle("dark", model.palette.dark);
    document.body.className = `${name}-view`;
    hideTooltip();
    showStatus(model, name);
    const keys = { "/": "search", N: "next match", ...this.getView().keys, Esc: "back" };
    getElement("keys").replaceChildren(
      ...Object.entries(keys).map(([key, action]) =>
        createElement("span", {}, createElement("kbd", {}, key), ` ${action}`),
      ),
    );
    if (!model.data.isDifference) {
      this.picker.show(model);
      this.overview.show(model);
    }
    this.getView().show(model);
  }
}

try {
  new Page(await loadData(getElement("data").textContent));
  performance.mark("drawn");
} catch (error) {
  getElement("subtitle").textContent = `This file is damaged, or the browser is too old: ${error}`;
}
