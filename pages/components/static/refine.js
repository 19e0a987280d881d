// Narrowing the list: sorting, a sample, the return histogram, facets and saved filters. All of it edits the filter.
import { get, post } from "./api.js";
import { blind } from "./blind.js";
import { confirmLoss } from "./confirm.js";
import { button, count, el, fill } from "./dom.js";
import { quote } from "./own_work.js";
import { plot } from "./plot.js";

const SAMPLE = 100;
const SHOWN_BLIND = ["env", "task", "failed-tool"];
const isBesideOr = (terms, at) => terms[at - 1] === "OR" || terms[at + 1] === "OR";
const without = (where, key) => (where.match(/(?:"[^"]*"|\S)+/g) ?? []).filter((term, at, terms) => !term.startsWith(`${key}:`) || isBesideOr(terms, at)).join(" ");
const withTerm = (where, key, value) => `${without(where, key)} ${key}:${value}`.trim();

async function histogram(node, bins, choose) {
  const span = bins.at(-1)[1] / 22 - bins[0][0] / 22;
  const bars = {
    type: "bar",
    x: bins.map(([low, high]) => low / 2 + high / 2),
    y: bins.map((bin) => bin[2]),
    width: span || 1 / 22,
    marker: { color: getComputedStyle(node).getPropertyValue("--st-primary-color") },
    hovertemplate: "%{y} episodes<extra></extra>",
  };
  const axes = { xaxis: { title: { text: "Return: drag to select", standoff: 2 }, fixedrange: false, nticks: 4 }, yaxis: { title: { text: "Episodes" } } };
  const chosen = (event) => {
    const places = event?.points.map((point) => point.pointIndex);
    if (places?.length) choose(bins[Math.min(...places)][0], bins[Math.max(...places)][1]);
  };
  (await plot(node, [bars], { ...axes, dragmode: "select", selectdirection: "h" }))?.on("plotly_selected", chosen).on("plotly_click", chosen);
}

export async function drawRefine(node, review) {
  const { where } = review.queue;
  const apply = (filter) => review.open(filter);
  const narrow = (key, value) => apply(withTerm(review.filter.value, key, value));
  const { saved, ...all } = await get("facets", { where });
  const facets = Object.fromEntries(Object.entries(all.facets).filter(([key]) => !blind.on || SHOWN_BLIND.includes(key)));
  const returns = blind.on ? [] : all.returns;
  if (where !== review.queue.where) return;
  async function keep(name, filter) {
    const old = saved.find(([title]) => title === name)?.[1];
    const replace = old !== undefined && old !== filter;
    const verb = filter === null ? "Forget" : "Replace";
    if (replace && !(await confirmLoss(review.root, `${verb} the filter ${name}?`, `It is saved for everybody, as: ${old || "(no filter)"}`, `${verb} it`))) return;
    try {
      await post("filters", { name, where: filter, replace });
      if (filter !== null) node.querySelector("form").reset();
      review.say(`${filter === null ? "Forgot" : "Saved"} the filter ${name}.`);
      await drawRefine(node, review);
    } catch (error) {
      review.say(error.message, true);
    }
  }

  const sort = el("select.grow", { "aria-label": "Sort", onchange: () => narrow("sort", sort.value) }, review.settings.sorts.filter((value) => !blind.on || !/^(return|suggested)/.test(value)).map((value) => el("option", { value }, `sort: ${value}`)));
  sort.value = where.match(/\bsort:(\S+)/)?.[1] ?? "id-desc";
  const seed = where.includes("sample:") ? +(where.match(/sample-seed:(\d+)/)?.[1] ?? 0) + 1 : 0;
  const sample = button(`Sample ${SAMPLE}`, () => (seed ? narrow("sample-seed", seed) : narrow("sample", SAMPLE)));
  const chart = el(".histogram");
  const facet = ([key, values]) => [
    el(".subhead", key),
    values.map(([value, n]) => el("button.item", { onclick: () => narrow(key, quote(value)) }, el("span.grow", value), el("span.dim", count(n)))),
  ];
  // The facets may come while a name is being typed.
  const typed = node.querySelector("form input");
  const isTyping = typed === document.activeElement;
  const name = el("input.grow", { value: typed?.value ?? "", placeholder: "Name this filter", "aria-label": "Name this filter", required: true, maxLength: 80 });
  const onsubmit = (event) => {
    event.preventDefault();
    keep(name.value, review.filter.value);
  };
  const savedRow = ([title, filter]) =>
    el(".row", el("button.item.grow", { onclick: () => apply(filter), title: filter }, title), button("✕", () => keep(title, null), null, { "aria-label": `Forget ${title}` }));
  fill(node, el(".row", sort, sample), returns.length ? chart : null, el("form.row", { onsubmit }, name, button("Save", null, null, { type: "submit" })), saved.map(savedRow), Object.entries(facets).map(facet));
  if (isTyping) name.focus();
  if (returns.length) await histogram(chart, returns, (low, high) => narrow("return", `${+low}..${+high}`));
  chart.dataset.where = where;
}
