import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { number, since } from "../lib/format.js";
import { toggleBridge } from "../parts/actions.js";
import { badge, button, card, empty, heading, nodeTag, notice, table } from "../parts/widgets.js";

const maxLinks = 100;

/** @type {Record<string, api.Severity>} */
const tones = { connected: "ok", active: "ok", connecting: "warning", moving: "warning", waiting: "warning", blocked: "blocked", failed: "blocked" };

/** @param {api.Fault} fault */
const faultOf = ({ last_error: text, last_error_at: at }) => text && (at ? `${text} (${since(at)} ago)` : text);

/** @param {api.Bridge} b */
function bridge(b) {
  const title = h("span", { class: "labelled" }, b.name, badge(b.state, tones[b.state]));
  const element = card(title, [b.owner && nodeTag(b.owner), button(b.state === "paused" ? "Resume" : "Pause", () => toggleBridge(b))],
    h("p", { class: "muted lead" }, `${b.url ?? b.urls.join(", ")} · ${number(b.sent)} sent · ${number(b.received)} received`),
    b.last_error && notice(b.state === "connected" ? "note" : "warning", `Last error: ${faultOf(b)}`),
    b.links.length === 0 ? empty("No links.") : table(b.links.slice(0, maxLinks), (l) => [l.policy, l.kind, l.local, l.remote].join(" "), [
      ["Here", (l) => h("span", { class: "name", title: l.local }, l.local)],
      ["Way", (l) => (l.kind.startsWith("from") ? "← from" : "→ to")],
      ["There", (l) => h("span", { class: "name", title: l.remote }, l.remote)],
      ["State", (l) => badge(l.state, tones[l.state])],
      ["Messages", (l) => number(l.messages), "numeric"],
      ["In flight", (l) => number(l.in_flight), "numeric"],
      ["Refused", (l) => number(l.refused), "numeric"],
      ["Last error", faultOf, "prose"],
    ]),
    b.links.length > maxLinks && empty(`The first ${maxLinks} of ${number(b.links.length)} links; "pontoon bridge show" prints them all.`));
  element.dataset.key = b.name;
  return element;
}

/** @returns {import("../lib/page.js").Page} */
export function bridgesPage() {
  const live = h("div", { class: "stack" });
  return {
    title: "Bridges",
    element: h("div", {}, heading("Bridges", "Links to other brokers. One node runs each, and another takes over if it fails."), live),
    async refresh() {
      /** @type {{bridges: api.Bridge[]}} */
      const { bridges } = await get(["bridges"]);
      patch(live, bridges.length > 0 ? bridges.map(bridge) : h("div", { class: "card" }, empty('There are no bridges. Declare one in a topology file, and run "pontoon apply".')));
    },
  };
}
