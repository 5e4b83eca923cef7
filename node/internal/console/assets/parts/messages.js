// A queue's waiting messages. Unlike the counts they are fetched on request, so that they hold still to be read.

import { get, messageOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, size } from "../lib/format.js";
import { move, retry } from "./actions.js";
import { badge, button, card, empty, notice } from "./widgets.js";

const [step, most, bodyBytes] = [20, 1000, 16 << 10];

/** @param {api.Message} m */
function bodyOf(m) {
  if (m.encoding !== "base64") return m.body;
  const hex = Array.from(atob(m.body), (c) => c.charCodeAt(0).toString(16).padStart(2, "0"));
  return hex.join(" ").replace(/(.{47}) /g, "$1\n");
}

/**
 * @param {string} title
 * @param {Record<string, unknown>} values
 */
function facts(title, values) {
  const entries = Object.entries(values);
  return entries.length > 0 && h("div", {}, h("h3", {}, title), h("dl", { class: "facts" },
    entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, typeof value === "string" ? value : JSON.stringify(value))])));
}

/** @param {string} queue */
export function messageBrowser(queue) {
  const selector = h("input", { type: "search", "aria-label": "Selector", placeholder: "Selector, as in region = 'EU'", spellcheck: "false" });
  const list = h("div", { class: "messages" });
  let [limit, turn] = [step, 0];

  /** @type {(m: api.Message, filter: string) => HTMLElement} */
  const row = (m, filter) => {
    const body = bodyOf(m);
    const only = { selector: filter, ids: [m.id] };
    return h("details", { "data-key": m.id },
      h("summary", {},
        h("span", { class: "muted" }, `#${m.id}`),
        h("code", { class: "name" }, body.slice(0, 200).replace(/\s+/g, " ") || "(empty)"),
        m.encoding === "base64" && badge("binary"),
        m.delivery_count > 0 && badge(`delivered ${m.delivery_count}×`, "warning"),
        m.origin && badge(`from ${m.origin}`),
        h("span", { class: "muted" }, size(m.size))),
      h("div", { class: "message" },
        h("div", {},
          h("pre", { tabindex: 0 }, body),
          m.truncated && h("p", { class: "muted" }, `Only the first ${size(bodyBytes)} are shown.`),
          h("div", { class: "actions" },
            m.origin && button("Retry", () => retry(queue, only, load)),
            button("Move…", () => move(queue, only, load)))),
        h("div", {}, facts("Properties", m.properties), facts("Fields", { priority: m.priority, ...m.fields }), facts("Annotations", m.annotations))));
  };

  async function load() {
    const [mine, filter] = [++turn, selector.value.trim()];
    let content;
    try {
      /** @type {api.Messages} */
      const { messages, more } = await get(["queues", queue, "messages"], { selector: filter, limit, body_bytes: bodyBytes });
      const all = filter ? "all that match" : "all";
      const showMore = () => {
        limit = Math.min(limit * 2, most);
        load();
      };
      content = messages.length === 0 ? empty(`No waiting message${filter && " matches"}. Those held by a consumer, or not yet due, are not shown.`) : [
        messages.map((m) => row(m, filter)),
        h("footer", { class: "pager" },
          h("span", { class: "muted" }, more && "The first ", count(messages.length, "waiting message")),
          h("div", { class: "actions" },
            more && messages.length === limit && limit < most && button("Show more", showMore),
            messages.some((m) => m.origin) && button(`Retry ${all}`, () => retry(queue, { selector: filter }, load)),
            button(`Move ${all}…`, () => move(queue, { selector: filter }, load)))),
      ];
    } catch (error) {
      content = notice("blocked", messageOf(error));
    }
    if (mine === turn) patch(list, content);
  }

  const form = h("form", { class: "actions" }, selector, h("button", {}, "Browse"));
  form.onsubmit = (event) => {
    event.preventDefault();
    limit = step;
    load();
  };
  return { element: card("Messages", form, list), load };
}
