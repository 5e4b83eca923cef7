import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { Pager, pageSize, searchBox } from "../parts/listing.js";
import { addressLink, badge, empty, heading, queueLink, table } from "../parts/widgets.js";

const namedQueues = 3;

/** @param {string[]} queues */
function someOf(queues) {
  const more = queues.length - namedQueues;
  return h("div", { class: "labelled quiet-links" }, queues.slice(0, namedQueues).map(queueLink),
    more > 0 && h("span", { class: "muted" }, `and ${number(more)} more`), queues.length === 0 && h("span", { class: "muted" }, "none"));
}

/** @returns {import("../lib/page.js").Page} */
export function addressesPage() {
  const pager = new Pager();
  const search = searchBox("Search addresses", pager.reset);
  const live = h("div");
  return {
    title: "Addresses",
    element: h("div", {},
      heading("Addresses", "What producers send to. Open one to follow it through its queues.", search),
      h("section", { class: "card" }, live, pager.element)),
    async refresh() {
      /** @type {api.AddressPage} */
      const page = await get(["addresses"], { search: search.value, limit: pageSize, after: pager.after });
      patch(live, page.addresses.length === 0 ? empty(search.value ? "No address has that in its name." : "There are no addresses.") : table(page.addresses, (a) => a.name, [
        ["Address", (a) => addressLink(a.name)],
        ["Routing", (a) => h("div", { class: "labelled" }, a.routing_types.map((type) => badge(type)))],
        ["Queues", (a) => someOf(a.queues), "wide"],
      ]));
      pager.show(page.addresses.length, page, ["address", "addresses"]);
    },
  };
}
