// Prices the pool form as it is filled in.

import { alert, element, find, loading, send } from "./dom.js";

/**
 * @typedef {{id: string, vcpus: number, memoryMiB: number, available: boolean, spot?: boolean, hourlyPrice: ?number,
 *   currency: ?string, addressHourlyPrice?: number, diskHourlyPrice?: number}} Size
 */

const HOURS_IN_A_MONTH = 730;
const TYPING_MS = 250;
/** @type {Map<string, Promise<import("./dom.js").Reply>>} */
const asked = new Map();

/** All pages of a list. @param {string} path @param {Record<string, string>} query @returns {Promise<import("./dom.js").Reply>} */
async function all(path, query) {
  const url = `/api/v1${path}?${new URLSearchParams({ ...query, limit: "1000" })}`;
  if (!asked.has(url)) asked.set(url, send("GET", url));
  const page = (await asked.get(url)) ?? { notices: [] };
  const rest = page.next ? await all(path, { ...query, cursor: page.next }) : page;
  return rest === page || rest.error ? rest : { ...page, data: [...page.data, ...rest.data] };
}

/** @param {Size} size */
const hourly = (size) => (size.hourlyPrice ?? NaN) + (size.addressHourlyPrice ?? 0) + (size.diskHourlyPrice ?? 0);

/** @param {number} amount @param {?string} currency @param {number} digits */
function money(amount, currency, digits) {
  const style = /^[A-Z]{3}$/.test(currency ?? "")
    ? { style: /** @type {const} */ ("currency"), currency: currency ?? "" }
    : {};
  return amount.toLocaleString("en", { ...style, minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** @param {Size} size */
function describe(size) {
  const price = size.hourlyPrice === null ? "no price" : `${money(hourly(size), size.currency, 4)} an hour`;
  return `${size.vcpus} vCPUs, ${+(size.memoryMiB / 1024).toFixed(1)} GiB, ${price}${size.available ? "" : ", sold out"}`;
}

/** @param {string} label @param {number} count @param {Size} size */
function figure(label, count, size) {
  const sum = `${money(count * hourly(size) * HOURS_IN_A_MONTH, size.currency, 2)} a month`;
  return element(
    "div",
    "",
    element("p", "label", label),
    element("p", "price", sum),
    element("p", "hint", `${count} × ${size.id}: ${describe(size)}`),
  );
}

/** @param {string} id @param {[string, string][]} options */
function suggest(id, options) {
  find(HTMLDataListElement, id).replaceChildren(...options.map(([value, text]) => new Option(text, value)));
}

/**
 * The sizes that the pool may buy, cheapest first, or why there are none.
 * @param {FormData} fields @returns {Promise<Size[] | HTMLElement>}
 */
async function candidates(fields) {
  const text = (/** @type {string} */ name) => `${fields.get(`pool.${name}`) ?? ""}`.trim();
  const hint = (/** @type {string} */ words) => element("p", "hint", words);
  if (fields.get("_kind") === "servers") return hint("Your own servers cost nothing through Geass.");
  if (fields.get("_kind") === "mix") {
    const sources = fields.getAll("pool.sources");
    if (sources.length === 0) return hint("Choose the connections to buy from.");
    const { data, error } = await all("/offers", { "filter.spot": "false" });
    if (error) return alert("bad", error.message);
    const [least, most] = [+text("requirements.minVcpus"), +text("requirements.maxVcpus") || Infinity];
    const fits = (/** @type {Size & {connection: string}} */ it) =>
      sources.includes(it.connection) && it.vcpus >= least && it.vcpus <= most;
    return data.filter(fits);
  }
  const path = `/connections/${encodeURIComponent(text("machine.connection"))}`;
  const region = text("machine.region");
  const [regions, { data, error }] = await Promise.all([
    all(`${path}/regions`, {}),
    all(`${path}/sizes`, region ? { region } : {}),
  ]);
  suggest(
    "#regions",
    (regions.data ?? []).map((/** @type {{id: string, description: string}} */ it) => [it.id, it.description]),
  );
  suggest(
    "#sizes",
    (data ?? []).map((/** @type {Size} */ it) => [it.id, describe(it)]),
  );
  if (error) return alert("bad", error.message);
  const names = [text("machine.size"), ...text("fallbackSizes").split(",")].map((it) => it.trim().toLowerCase());
  const chosen = data.filter((/** @type {Size} */ it) => names.includes(it.id.toLowerCase()));
  if (chosen.some((/** @type {Size} */ it) => it.id.toLowerCase() === names[0])) return chosen;
  return hint(names[0] ? "The cloud does not list that size there." : "Choose a size to see what the pool costs.");
}

/** @param {HTMLFormElement} form */
export function attach(form) {
  const shown = find(HTMLElement, "#price");
  let [turn, timer] = [0, 0];

  async function update() {
    const [own, fields] = [++turn, new FormData(form)];
    const slow = setTimeout(
      () => own === turn && shown.replaceChildren(loading("Asking the cloud for its prices…")),
      TYPING_MS,
    );
    const found = await candidates(fields);
    clearTimeout(slow);
    if (own !== turn) return;
    if (found instanceof HTMLElement) return shown.replaceChildren(found);
    const priced = found.filter((it) => it.hourlyPrice !== null);
    const [cheapest, dearest] = [priced.at(0), priced.at(-1)];
    if (!cheapest || !dearest) return shown.replaceChildren(element("p", "hint", "No size with a price fits."));
    const least = Number(fields.get("pool.min"));
    const most = fields.has("pool.autoscale") ? Number(fields.get("pool.max")) : least;
    const note = `List prices for ${HOURS_IN_A_MONTH} hours, without tax or traffic${fields.get("pool.maxHourlyCost") ? ", and before the cap" : ""}.`;
    shown.replaceChildren(
      figure("At least", least, cheapest),
      figure("At most", most, dearest),
      element("p", "hint", note),
    );
  }

  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_MS);
  });
  void update();
}
