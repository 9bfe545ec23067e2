// The switches of the placement dialog, and the change of tags that they amount to.

import { element, find } from "./dom.js";
import { list } from "./forms.js";

/** @typedef {{name: string, reserved?: boolean, compliance?: boolean}} Tag */

/** @param {Tag} tag */
const field = (tag) => (tag.compliance ? "complianceTag" : tag.reserved ? "reservedTag" : "tag");

/** @param {HTMLFormElement} form */
export function attach(form) {
  /** @type {Tag[]} */
  const saved = JSON.parse(form.dataset.saved ?? "[]");
  const names = find(HTMLInputElement, "#tags");
  /** @type {Map<string, {reserved: HTMLInputElement, compliance: HTMLInputElement}>} */
  const switches = new Map();

  /** @param {string} name */
  function switchesOf(name) {
    const old = saved.find((it) => it.name === name);
    const make = (/** @type {string} */ text, checked = false) => {
      const input = Object.assign(element("input", ""), { type: "checkbox", role: "switch", checked });
      element("label", "switch", input, text);
      return input;
    };
    const why = old?.compliance ? " (to open this boundary, remove the tag)" : "";
    const pair = switches.get(name) ?? {
      reserved: make(`Reserve this node for ${name}`, old?.reserved),
      compliance: Object.assign(make(`${name} is a compliance tag${why}`, old?.compliance), { disabled: why !== "" }),
    };
    switches.set(name, pair);
    return pair;
  }

  const wanted = () => [...new Set(list(names.value))];

  function showSwitches() {
    for (const kind of /** @type {const} */ (["reserved", "compliance"])) {
      const group = find(HTMLFieldSetElement, `#${kind}`);
      group.replaceChildren(
        find(HTMLElement, "legend", group),
        ...wanted().flatMap((it) => switchesOf(it)[kind].parentElement ?? []),
      );
      group.hidden = wanted().length === 0;
    }
  }

  function writeChange() {
    const tags = wanted().map((name) => {
      const { reserved, compliance } = switchesOf(name);
      [reserved.checked, reserved.disabled] = [reserved.checked || compliance.checked, compliance.checked];
      return { name, reserved: reserved.checked, compliance: compliance.checked };
    });
    const changed = tags.filter((tag) => !saved.some((old) => old.name === tag.name && field(old) === field(tag)));
    for (const name of ["tag", "reservedTag", "complianceTag", "removeTag"]) {
      const given =
        name === "removeTag"
          ? saved.filter((it) => !wanted().includes(it.name))
          : changed.filter((it) => field(it) === name);
      find(HTMLInputElement, `[name="placement.${name}"]`).value = given.map((it) => it.name).join();
    }
  }

  names.addEventListener("input", showSwitches);
  form.addEventListener("input", writeChange);
  showSwitches();
  writeChange();
}
