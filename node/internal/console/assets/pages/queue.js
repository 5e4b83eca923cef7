import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { age, depth, number, size } from "../lib/format.js";
import { track } from "../lib/history.js";
import { deleteQueue, purge, send } from "../parts/actions.js";
import { charts } from "../parts/chart.js";
import { flow, verdict } from "../parts/flow.js";
import { messageBrowser } from "../parts/messages.js";
import { placement } from "../parts/queuetable.js";
import { addressLink, button, heading, tiles } from "../parts/widgets.js";

/** @param {api.Queue} q */
function counts(q) {
  const known = (/** @type {string} */ text) => (q.error ? "?" : text);
  return tiles([
    ["Ready", known(number(q.ready)), "waiting for a consumer"],
    ["In flight", known(number(q.in_flight)), "held, not yet settled"],
    ["Scheduled", known(number(q.scheduled)), "not yet due"],
    ["Oldest", known(depth(q) > 0 ? age(q.oldest_seconds) : "–"), "in the queue"],
    ["Size", known(size(q.bytes)), q.error ? "" : `${number(q.enqueued)} in, ${number(q.removed)} out`],
  ]);
}

/**
 * @param {string} name
 * @returns {import("../lib/page.js").Page}
 */
export function queuePage(name) {
  const [detail, actions, live] = [h("span", { class: "detail" }), h("div", { class: "actions" }), h("div", { class: "stack" })];
  const messages = messageBrowser(name);
  const content = h("div", { class: "stack", hidden: true }, live, messages.element);
  let wasEmpty = /** @type {boolean | undefined} */ (undefined);
  return {
    title: name,
    element: h("div", {}, heading(name, detail, actions), content),
    async refresh() {
      /** @type {[api.Queue, api.Explanation]} */
      const [q, explanation] = await Promise.all([get(["queues", name]), get(["explain", name])]);
      patch(detail, h("span", {}, `${q.durable ? "Durable" : "Non-durable"} ${q.routing_type} queue on `, addressLink(q.address)), placement(q));
      patch(actions,
        button("Send a message", () => send(`${q.address}::${q.name}`, q.name, messages.load), "primary"),
        button("Purge", () => purge(q, messages.load), "danger"),
        button("Delete", () => deleteQueue(q), "danger"));
      patch(live, verdict(explanation), counts(q), charts(track(q)), flow(explanation));
      if (wasEmpty === undefined || (wasEmpty && q.ready > 0)) {
        wasEmpty = q.ready === 0;
        messages.load();
      }
      content.hidden = false;
    },
  };
}
