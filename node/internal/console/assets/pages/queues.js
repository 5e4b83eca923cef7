import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { currentRoute, refreshSoon, setParam } from "../lib/page.js";
import { createQueue } from "../parts/actions.js";
import { Pager, pageSize, searchBox } from "../parts/listing.js";
import { queueTable } from "../parts/queuetable.js";
import { button, empty, heading } from "../parts/widgets.js";

/** @returns {import("../lib/page.js").Page} */
export function queuesPage() {
  const pager = new Pager();
  const search = searchBox("Search queues", pager.reset);
  const order = h("select", { "aria-label": "Order" }, h("option", { value: "" }, "By name"), h("option", { value: "depth" }, "Deepest first"));
  order.value = currentRoute().params.get("order") === "depth" ? "depth" : "";
  order.oninput = () => {
    setParam("order", order.value);
    pager.reset();
    refreshSoon();
  };
  const live = h("div");

  /** @returns {Promise<api.QueuePage>} */
  async function fetchPage() {
    const query = { search: search.value, limit: pageSize };
    if (!order.value) return get(["queues"], { ...query, after: pager.after });
    /** @type {api.Overview} */
    const overview = await get(["overview"], query);
    return { queues: overview.deepest, total: overview.queues, next: "" };
  }

  return {
    title: "Queues",
    element: h("div", {},
      heading("Queues", null, search, order, button("New queue", createQueue, "primary")),
      h("section", { class: "card" }, live, pager.element)),
    async refresh() {
      const page = await fetchPage();
      patch(live, page.queues.length > 0 ? queueTable(page.queues) : empty(search.value ? "No queue has that in its name or address." : "There are no queues."));
      pager.show(page.queues.length, page, ["queue", "queues"]);
    },
  };
}
