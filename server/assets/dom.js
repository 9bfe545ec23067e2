// Elements and requests. Text only ever enters the page as text nodes.

/**
 * @typedef {{message: string, warning: boolean}} Notice
 * @typedef {{data?: any, next?: string, notices: Notice[], error?: {message: string, code?: string}}} Reply
 */

/**
 * @template {Element} T
 * @param {new () => T} type
 * @param {string} selector
 * @param {ParentNode} root
 */
export function find(type, selector, root = document) {
  const found = root.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} tone @param {string} text */
export function alert(tone, text) {
  return element("p", `alert lines ${tone}`, text);
}

/** @param {string} text */
export function loading(text) {
  const note = element("p", "hint", text);
  note.ariaBusy = "true";
  return note;
}

/** Word by word, so that no line ends inside a flag. @param {Element} place @param {string} command */
export function showCommand(place, command) {
  const words = command.split(" ").flatMap((word) => [" ", element("span", "", word)]);
  find(HTMLElement, ".command code", place).replaceChildren(...words.slice(1));
}

/** @param {Notice} notice */
export function toast({ message, warning }) {
  const shown = alert(warning ? "" : "good", message);
  find(HTMLElement, "#toasts").append(shown);
  setTimeout(() => shown.remove(), warning ? 12000 : 6000);
}

/**
 * A failure is a reply with an error, and is never thrown.
 * @param {string} method @param {string} url @param {unknown} [body]
 * @returns {Promise<Reply>}
 */
export async function send(method, url, body) {
  const headers = {
    "content-type": "application/json",
    "x-csrf-token": find(HTMLMetaElement, "[name=csrf-token]").content,
  };
  try {
    const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
    if (response.status === 401)
      return { notices: [], error: { message: "You are signed out. Sign in in another tab, and reload this page." } };
    return response.status === 204 ? { notices: [] } : await response.json();
  } catch {
    return {
      notices: [],
      error: { message: "The server did not answer. If this was a change, check whether it was made." },
    };
  }
}
