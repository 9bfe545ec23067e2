// Keeps the parts marked data-live up to date, without disturbing focus or scrolling.

import { find } from "./dom.js";

const PAUSE_MS = 2000;

/** @param {Node} node */
const key = (node) => (node instanceof Element ? `${node.tagName}#${node.id}` : node.nodeName);

/** Makes `old` like `fresh`, and keeps the nodes that stay. @param {Node} old @param {Node} fresh */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((it) => key(it) === key(child));
    const [same] = at < 0 ? [] : unused.splice(at, 1);
    if (same) patch(same, child);
    return same ?? child;
  });
  for (const gone of unused) gone.remove();
  children.forEach((child, at) => {
    if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

export async function refresh() {
  const response = await fetch(location.href).catch(() => undefined);
  // The session has ended, or what the page shows is gone.
  if (response?.redirected || response?.status === 404) return location.reload();
  const text = response?.ok ? await response.text().catch(() => "") : "";
  find(HTMLElement, "#offline").hidden = text !== "";
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) patch(part, fresh);
  }
}

export async function follow() {
  while (document.querySelector("main [data-live]")) {
    await new Promise((wake) => setTimeout(wake, PAUSE_MS));
    if (!document.hidden) await refresh();
  }
}
