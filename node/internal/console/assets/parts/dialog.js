import { messageOf } from "../lib/api.js";
import { byId, h, patch } from "../lib/dom.js";
import { refreshSoon } from "../lib/page.js";
import { button, notice } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

const toastMillis = 6000;

/**
 * Opens a modal form. It stays open, with the reason, if act fails.
 * @param {object} form
 * @param {string} form.title
 * @param {string} form.verb
 * @param {boolean} [form.destructive] the focus then starts on Cancel
 * @param {Child} form.content
 * @param {(value: (field: string) => string) => Promise<string>} form.act returns what to tell the person
 */
export function ask({ title, verb, destructive, content, act }) {
  const failure = h("div", { role: "alert" });
  const submit = h("button", { class: destructive ? "danger solid" : "primary" }, verb);
  const cancel = button("Cancel", () => dialog.close());
  const form = h("form", {}, h("h2", { id: "dialog-title" }, title), content, failure, h("div", { class: "actions" }, cancel, submit));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    [submit.ariaDisabled, submit.textContent] = ["true", "Working…"];
    const data = new FormData(form);
    try {
      toast("ok", await act((name) => String(data.get(name) ?? "")));
      dialog.close();
    } catch (error) {
      if (dialog.open) patch(failure, notice("blocked", messageOf(error)));
      else toast("blocked", messageOf(error));
    }
    [submit.ariaDisabled, submit.textContent] = ["false", verb];
    refreshSoon();
  };
  document.body.append(dialog);
  dialog.showModal();
  if (destructive && !form.querySelector("input")) cancel.focus();
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", { class: "muted" }, hint));
}

/**
 * @param {api.Severity} tone
 * @param {string} text
 */
function toast(tone, text) {
  const element = notice(tone, text);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), toastMillis);
}
