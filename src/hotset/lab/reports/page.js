// The address holds every choice, and the page is drawn from the address alone.
const data = JSON.parse(byId("data").textContent);
const COLOURS = [
  "#d9542b", "#8a6d3b", "#3b82d0", "#d65a92", "#7a9a1e", "#1fa6b5", "#6f63d9",
  "#8d8d8d", "#b3261e", "#c99a12", "#2e9e6b", "#b063c9", "#e58a4e",
];
const families = [...new Set(data.policies.slice(1).map((name) => name.replace("+pin", "")))];
const tokens = (n) => `${n.toLocaleString("en-US")} tokens`;

function choices() {
  const given = new URLSearchParams(location.hash.slice(1));
  const stop = data.stops.findIndex((budget) => String(budget ?? "none") === given.get("budget"));
  const plotted = given.get("plot")?.split(",") ?? data.plotted;
  return {
    view: data.views.find(({ id }) => id === given.get("conversation")) ?? data.views[0],
    stop: stop < 0 ? data.stops.indexOf(data.asked) : stop,
    plotted: data.policies.filter((name) => plotted.includes(name)),
  };
}

function addressWith(changes) {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) given.set(name, value);
  return `#${given}`;
}

// Going to a conversation is a step that Back undoes. The slider and the ticks are not.
function adjust(changes) {
  location.replace(addressWith(changes));
}

function termList(terms) {
  return terms.length && make("dl", {}, ...terms.flatMap(([label, text]) => [make("dt", {}, label), make("dd", {}, text)]));
}

function table({ columns, rows, text_columns }, firstCell) {
  const cell = (tag) => (content, n) => make(tag, { class: n < text_columns ? "text" : "figure" }, content);
  const body = rows.map(([first, ...rest]) => make("tr", {}, ...[firstCell(first), ...rest].map(cell("td"))));
  const head = make("tr", {}, ...columns.map(cell("th")));
  return make("div", { class: "scroll" }, make("table", {}, make("thead", {}, head), make("tbody", {}, ...body)));
}

function section(shown, firstCell = (text) => text) {
  return make("section", { class: shown.command ? "advice" : "" },
    make("h2", {}, shown.heading),
    shown.lead && make("p", { class: "lead" }, shown.lead),
    ...shown.paragraphs.map((text) => make("p", {}, text)),
    shown.command && make("pre", {}, shown.command),
    shown.table && table(shown.table, firstCell),
    termList(shown.terms));
}

function entry({ cost, about, prompt, reasons }, link) {
  const title = make(link ? "a" : "span", link ? { href: link } : {}, about);
  return [
    make("p", { class: "title" }, make("b", {}, cost), " ", title),
    prompt && make("p", {}, make("q", {}, prompt)),
    termList(reasons),
  ];
}

function tickBox(name, plotted) {
  const box = make("input", { type: "checkbox", id: `plot-${name}` });
  box.checked = plotted.includes(name);
  box.onchange = () => adjust({ plot: [...byId("policies").querySelectorAll(":checked")].map((each) => each.labels[0].textContent) });
  return make("label", {}, box, name);
}

// A policy keeps its colour whatever else is plotted.
function look(name) {
  if (name === "opt") return { colour: "var(--ink)" };
  const colour = COLOURS[families.indexOf(name.replace("+pin", "")) % COLOURS.length];
  return { colour, dashes: name.endsWith("+pin") ? "none" : "7 4" };
}

function drawCurves(view, budget, plotted) {
  const { budgets } = data;
  const series = (figure) => plotted.map((name) => ({ name, values: view.curves[name][figure], ...look(name) }));
  const range = [budgets[0], budgets.at(-1)];
  const across = { title: "Budget (tokens, log scale)", range, ticks: logTicks(...range), bend: Math.log, label: brief };
  const chosen = { name: `budget: ${tokens(budget)}`, x: budget, dashes: "5 4" };

  const hits = series("hitRate");
  const lowest = Math.min(view.bestHitRate, ...hits.flatMap((each) => each.values));
  const ticks = roundTicks(lowest, view.bestHitRate + 0.005, 0.01);
  const rates = { title: "Hit rate (% of uses)", ticks, label: (rate) => `${Math.round(rate * 100)}%` };
  const best = { name: "highest possible", y: view.bestHitRate, dashes: "1 3" };
  drawLines(byId("hits"), across, rates, budgets, hits, [chosen, best]);

  const again = series("refetches");
  const most = Math.max(1, ...again.flatMap((each) => each.values));
  const steps = [0, 0.3, 1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 1e5];
  const counts = {
    title: "Blocks in 100 steps (log scale)",
    ticks: steps.filter((_, n) => !n || steps[n - 1] < most),
    bend: (count) => Math.log(count + 0.2), // so that 0 has a place
    label: brief,
  };
  drawLines(byId("refetches"), across, counts, budgets, again, [chosen]);
}

function drawWorkingSet(view, budget) {
  const { steps, held, needed } = view.workingSet ?? data.views[1].workingSet;
  byId("working-title").textContent = `Prompt size by step${view.workingSet ? "" : ", in the costliest conversation"}`;
  const across = { title: "Step (replies of the model)", ticks: roundTicks(0, steps.at(-1)), label: brief };
  const up = { title: "Prompt (tokens)", ticks: roundTicks(0, Math.max(...held)), label: brief };
  const series = [
    { name: "as logged", values: held, colour: "var(--hot)" },
    { name: "in use then or later", values: needed, colour: "var(--cool)" },
  ];
  const guides = budget && budget <= up.ticks.at(-1) ? [{ name: `budget: ${tokens(budget)}`, y: budget, dashes: "5 4" }] : [];
  drawLines(byId("working"), across, up, steps, series, guides);
}

function drawDistances({ up_to: limits, reuses }) {
  const label = (n) => (limits[n] ? `≤${limits[n] / 1024}K` : "more");
  const range = [-0.5, reuses.length - 0.5];
  const across = { title: "Tokens used in between (log scale)", range, ticks: [...reuses.keys()], label };
  const up = { title: "Uses after the first (count)", ticks: roundTicks(0, Math.max(...reuses)), label: brief };
  drawBars(byId("distances"), across, up, reuses, "var(--cool)");
}

function drawPlots() {
  const { view, stop, plotted } = choices();
  drawCurves(view, data.stops[stop] ?? data.usualBudget, plotted);
  drawWorkingSet(view, data.stops[stop]);
  drawDistances(view.distances);
}

function draw() {
  const { view, stop, plotted } = choices();
  const focused = document.activeElement.id;
  byId("view").value = view.id;
  byId("budget").value = stop;
  byId("budget").ariaValueText = byId("chosen").textContent = data.stops[stop] ? tokens(data.stops[stop]) : "none";
  byId("about").replaceChildren(...(view.entry ? [make("section", { class: "entry" }, ...entry(view.entry))] : []));
  for (const [place, sections] of Object.entries(view.stops[stop])) {
    const firstCell = place === "policies" ? (name) => tickBox(name, plotted) : undefined;
    byId(place).replaceChildren(...sections.map((shown) => section(shown, firstCell)));
  }
  byId("listing").hidden = Boolean(view.entry);
  byId("conversations").replaceChildren(...data.views.slice(1).map((each) =>
    make("li", { class: "entry" }, ...entry(each.entry, addressWith({ conversation: each.id })))));
  drawPlots();
  if (focused) byId(focused).focus({ preventScroll: true });
}

byId("view").onchange = () => location.assign(addressWith({ conversation: byId("view").value }));
byId("budget").oninput = () => adjust({ budget: data.stops[byId("budget").value] ?? "none" });
byId("conversations").onclick = ({ target }) => target.closest("a") && scrollTo(0, 0);
// A browser may put back old values of the controls when the page is shown again.
window.onhashchange = window.onpageshow = draw;
window.onresize = drawPlots;
draw();
