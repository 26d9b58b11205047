"use strict";
// Text from logs only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const { budget, budgets, views } = JSON.parse(byId("data").textContent);
const COLOURS = ["#d9542b", "#3b82d0", "#2e9e6b", "#b063c9", "#c99a12", "#1fa6b5", "#d65a92"];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 270, 44, 16, 12, 24];
const known = Object.keys(views[0].policies);
const usual = ["opt", "hotset+pin", "lru+pin", "sliding-window", "masking+pin"];
const plotted = new Set(known.length > usual.length ? usual.filter((n) => known.includes(n)) : known);
plotted.add("opt");

const whole = (n) => n.toLocaleString("en-US", { maximumFractionDigits: 0 });
const brief = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (n, digits = 1) => `${(n * 100).toFixed(digits)}%`;

function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "line", "polyline", "rect", "text", "title"].includes(tag);
  const node = document.createElementNS(`http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function roundTicks(low, high) {
  const rough = (high - low || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((m) => m * power >= rough) * power;
  const first = Math.floor(low / step), last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

function frame(across, up) {
  const scale = ({ range, ticks, bend = (v) => v }, from, to) => {
    const [low, high] = (range ?? [ticks[0], ticks.at(-1)]).map(bend);
    return (v) => from + ((bend(v) - low) / (high - low || 1)) * (to - from);
  };
  const x = scale(across, LEFT, WIDTH - RIGHT), y = scale(up, HEIGHT - BOTTOM, TOP);
  const svg = make("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" });
  const rule = (kind, v) => make("line", { class: kind, x1: LEFT, x2: WIDTH - RIGHT, y1: y(v), y2: y(v) });
  for (const v of up.ticks) {
    svg.append(rule("grid", v), make("text", { x: LEFT - 6, y: y(v) + 4, "text-anchor": "end" }, up.label(v)));
  }
  for (const v of across.ticks) {
    svg.append(make("text", { x: x(v), y: HEIGHT - 7, "text-anchor": "middle" }, across.label(v)));
  }
  return { svg, x, y, rule };
}

function lines(id, across, up, xs, series, marks) {
  const { svg, x, y, rule } = frame(across, up);
  const legend = make("div", { class: "legend" });
  for (const { name, values, colour } of series) {
    const points = values.map((v, n) => `${x(xs[n])},${y(v)}`).join(" ");
    svg.append(make("polyline", { points, style: `stroke:${colour}` }, make("title", {}, name)));
    legend.append(make("span", { style: `--line:${colour}` }, name));
  }
  if (marks.x) svg.append(make("line", { class: "marker", x1: x(marks.x), x2: x(marks.x), y1: TOP, y2: HEIGHT - BOTTOM }));
  if (marks.y <= up.ticks.at(-1)) {
    svg.append(rule("marker", marks.y), make("text", { x: LEFT + 4, y: y(marks.y) - 4 }, marks.label));
  }
  byId(id).replaceChildren(svg, legend);
}

function drawCurves(view, at) {
  const series = (values) => [...plotted].map((name, n) => ({
    name,
    values: values(view.policies[name]),
    colour: name === "opt" ? "var(--ink)" : COLOURS[(n + COLOURS.length - 1) % COLOURS.length],
  }));
  const spaced = [0.15, 0.25, 0.5, 1, 2, 4, 10].map((share) => budget * share);
  const across = { range: [budgets[0], budgets.at(-1)], ticks: spaced, bend: Math.log, label: brief };

  const hits = series((row) => row.curve.hit_rate);
  const lowest = Math.min(view.floor_hit_rate, ...hits.flatMap((each) => each.values));
  const rates = { ticks: roundTicks(lowest, view.floor_hit_rate + 0.01), label: (v) => percent(v, 0) };
  const marks = { x: budgets[at], y: view.floor_hit_rate, label: "only compulsory misses" };
  lines("hits", across, rates, budgets, hits, marks);

  const again = series((row) => row.curve.misses.map((n) => ((n - row.compulsory) * 100) / view.steps));
  const most = Math.max(1, ...again.flatMap((each) => each.values));
  const steps = [0, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000];
  const ticks = steps.filter((_, n) => !n || steps[n - 1] < most);
  lines("refetches", across, { ticks, bend: (v) => Math.log(v + 0.2), label: brief }, budgets, again, { x: budgets[at] });
}

function drawTable(view, at) {
  const optimum = view.policies.opt, least = optimum.curve.misses[at];
  const rows = Object.entries(view.policies);
  rows.sort(([a, x], [b, y]) => x.curve.misses[at] - y.curve.misses[at] || (b === "opt") - (a === "opt"));
  const widest = rows.at(-1)[1].curve.misses[at] - optimum.compulsory || 1;
  byId("split").textContent = `${whole(view.accesses)} accesses in ${whole(view.steps)} steps. ` +
    `${whole(optimum.compulsory)} misses are compulsory. At this budget the optimum has ` +
    `${[...new Set([least, optimum.curve.misses_at_most[at]])].map(whole).join(" to ")} in all.`;
  byId("policies").replaceChildren(...rows.map(([name, { curve, floor_budget, floor_ratio }]) => {
    const split = { capacity: least - optimum.compulsory, conflict: curve.misses[at] - least };
    const box = make("input", { type: "checkbox" });
    box.checked = plotted.has(name);
    box.onchange = () => {
      plotted[box.checked ? "add" : "delete"](name);
      drawCurves(view, at);
    };
    const bars = Object.entries(split).map(([kind, n]) => make("span", { class: kind, style: `width:${(n * 99) / widest}%` }));
    const cells = (...texts) => texts.map((text) => make("td", {}, text));
    return make("tr", {},
      ...cells(make("label", {}, box, name), percent(curve.hit_rate[at]), whole(split.capacity), whole(split.conflict)),
      make("td", { class: "bars" }, ...bars),
      ...cells(whole(curve.tokens[at]), curve.seconds[at].toFixed(2), curve.dollars?.[at].toFixed(4) ?? "–"),
      ...cells(floor_budget ? whole(floor_budget) : "never", floor_ratio?.toFixed(2) ?? "–"));
  }));
}

function drawWorkingSet(view, at) {
  const { steps, held, needed } = (view.working_set ? view : views[1]).working_set;
  byId("working-title").textContent = `Working set over steps${view.working_set ? "" : ", in the largest conversation"}`;
  const ticks = roundTicks(0, steps.at(-1)).filter((v) => Number.isInteger(v) && v <= steps.at(-1));
  const across = { range: [0, steps.at(-1)], ticks, label: brief };
  const series = [
    { name: "tokens if all is kept", values: held, colour: COLOURS[0] },
    { name: "in use now or later", values: needed, colour: COLOURS[1] },
  ];
  const up = { ticks: roundTicks(0, Math.max(...held)), label: brief };
  lines("working", across, up, steps, series, { y: budgets[at], label: "budget" });
}

function drawDistances({ reuse_distances: { up_to, reuses } }) {
  const label = (n) => (up_to[n] ? `≤${up_to[n] / 1024}K` : "more");
  const across = { range: [-0.5, reuses.length - 0.5], ticks: [...reuses.keys()], label };
  const { svg, x, y } = frame(across, { ticks: roundTicks(0, Math.max(5, ...reuses)), label: brief });
  const width = (x(1) - x(0)) * 0.8;
  reuses.forEach((count, n) => {
    const bar = { x: x(n) - width / 2, y: y(count), width, height: y(0) - y(count), fill: COLOURS[1] };
    svg.append(make("rect", bar, make("title", {}, whole(count))));
  });
  byId("distances").replaceChildren(svg);
}

function draw() {
  const view = views[byId("view").selectedIndex], at = Number(byId("budget").value);
  byId("advice").textContent = view.verdict.advice;
  byId("reason").textContent = view.verdict.text.slice(view.verdict.advice.length + 2);
  byId("findings").replaceChildren(...view.findings.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));
  byId("chosen").textContent = `${whole(budgets[at])} tokens`;
  byId("budget").ariaValueText = byId("chosen").textContent;
  for (const part of [drawCurves, drawTable, drawWorkingSet, drawDistances]) part(view, at);
}

byId("budget").value = budgets.indexOf(budget);
byId("budget").oninput = byId("view").onchange = draw;
draw();
