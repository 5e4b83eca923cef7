// Search and paging. Both happen on the node, so a page costs the same at any number of queues.

import { h, patch } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { currentRoute, refreshSoon, setParam } from "../lib/page.js";

export const pageSize = 50;

/**
 * @param {string} label
 * @param {() => void} [changed]
 */
export function searchBox(label, changed) {
  const input = h("input", { type: "search", "aria-label": label, placeholder: `${label}  ( / )`, "aria-keyshortcuts": "/", spellcheck: "false" });
  input.value = currentRoute().params.get("search") ?? "";
  input.oninput = () => {
    setParam("search", input.value);
    changed?.();
    refreshSoon();
  };
  return input;
}

export class Pager {
  /** The ?after= of each page from the first to this one. */
  #trail = [""];
  element = h("footer", { class: "pager" });

  get after() {
    return this.#trail[this.#trail.length - 1];
  }

  reset = () => {
    this.#trail = [""];
  };

  /**
   * @param {number} shown
   * @param {{total: number, next: string}} page
   * @param {[string, string]} nouns
   */
  show(shown, { total, next }, nouns) {
    const trail = this.#trail;
    const skipped = (trail.length - 1) * pageSize;
    // aria-disabled, unlike disabled, keeps the focus on a button that has reached the end.
    /** @type {(label: string, to: string[] | false) => HTMLElement} */
    const step = (label, to) => h("button", {
      type: "button",
      "aria-disabled": String(!to),
      onclick: () => {
        this.#trail = to || this.#trail;
        refreshSoon();
      },
    }, label);
    patch(this.element,
      h("span", { class: "muted" }, shown < total && `${number(skipped + Math.min(shown, 1))}–${number(skipped + shown)} of `, count(total, ...nouns)),
      (next !== "" || trail.length > 1) && h("div", { class: "actions" },
        step("Previous", trail.length > 1 && trail.slice(0, -1)),
        step("Next", next !== "" && [...trail, next])));
  }
}
