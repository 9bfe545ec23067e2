import { confirm, showEarlierNotices } from "./actions.js";
import { find, send, toast } from "./dom.js";
import * as forms from "./forms.js";
import { follow } from "./live.js";
import * as placement from "./placement.js";
import * as price from "./price.js";

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `geass-theme=${dataset.theme}; Path=/; Max-Age=31536000; SameSite=Lax`;
}

/** @param {Element} code */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    toast({ message: "Copied.", warning: false });
  } catch {
    getSelection()?.selectAllChildren(code);
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (!button) return;
  const { why, title = "", method = "", url = "", body, command = "", typed, then } = button.dataset;
  if (why) toast({ message: why, warning: true });
  if ("action" in button.dataset)
    void confirm({ title, method, url, body: body ? JSON.parse(body) : undefined, command, typed, then });
  if ("copy" in button.dataset) void copy(find(HTMLElement, "code", button.parentElement ?? document));
  if ("close" in button.dataset) button.closest("dialog")?.close();
  if (button.id === "theme") switchTheme();
});

document.addEventListener("keydown", (event) => {
  const filter = document.querySelector("[type=search]");
  if (
    event.key !== "/" ||
    !(filter instanceof HTMLElement) ||
    document.activeElement?.matches("input, textarea, select")
  )
    return;
  event.preventDefault();
  filter.focus();
});

for (const form of document.forms) {
  // Before the form's own listener, which reads the fields that this one writes.
  if (form.id === "placement") placement.attach(form);
  if (form.dataset.url) forms.attach(form);
  if (form.id === "pool-form") price.attach(form);
}

for (const dialog of document.querySelectorAll("dialog")) {
  if (!dialog.dataset.back) continue;
  dialog.addEventListener("close", () => history.replaceState(null, "", dialog.dataset.back));
  dialog.showModal();
}

const load = document.querySelector("#load");
if (load instanceof HTMLInputElement) {
  load.addEventListener("input", () => (find(HTMLOutputElement, "#load-shown").value = load.value));
  load.addEventListener("change", async () => {
    const { error } = await send("POST", "/demo/load", load.valueAsNumber);
    if (error) toast({ message: error.message, warning: true });
  });
}

showEarlierNotices();
void follow();
