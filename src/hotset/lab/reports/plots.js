// Plots are drawn in pixels at the width that they have, so their text keeps its size.
// An axis has a title, a range, ticks, a label for each, and for a log scale a `bend`.
const HEIGHT = 290;
const MARGIN = { left: 62, right: 20, top: 12, bottom: 46 };
const LABEL_WIDTH = 46;
const DOT_SPACING = 70;

const brief = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 });

// Round numbers that enclose the range, at least `finest` apart so that no label repeats.
function roundTicks(low, high, finest = 1) {
  const rough = Math.max((high - low) / 5, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((m) => m * power >= rough) * power;
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

function logTicks(low, high) {
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    ticks.push(power, 2 * power, 5 * power);
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function scale({ range, ticks, bend = (value) => value }, from, to) {
  const [low, high] = (range ?? [ticks[0], ticks.at(-1)]).map(bend);
  return (value) => from + ((bend(value) - low) / (high - low || 1)) * (to - from);
}

function frame(holder, across, up) {
  const width = holder.clientWidth;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const x = scale(across, left, right);
  const y = scale(up, bottom, top);
  const svg = make("svg", { width, height: HEIGHT, role: "img", "aria-label": `${up.title}, by ${across.title}` });
  const level = (kind, value) => make("line", { class: kind, x1: left, x2: right, y1: y(value), y2: y(value) });
  const upright = (kind, value) => make("line", { class: kind, x1: x(value), x2: x(value), y1: top, y2: bottom });

  for (const tick of up.ticks) {
    svg.append(level("grid", tick), make("text", { class: "up", x: left - 8, y: y(tick) + 4 }, up.label(tick)));
  }
  let taken = -Infinity;
  for (const tick of across.ticks) {
    if (x(tick) - taken < LABEL_WIDTH) continue;
    taken = x(tick);
    svg.append(make("text", { class: "across", x: taken, y: bottom + 18 }, across.label(tick)));
  }
  svg.append(
    make("text", { class: "axis", x: width / 2 + 10, y: HEIGHT - 6 }, across.title),
    make("text", { class: "axis", transform: `translate(13 ${HEIGHT / 2 - 8}) rotate(-90)` }, up.title),
  );
  return { svg, x, y, level, upright };
}

// Curves often coincide, so each has dots of its own, at places where no other has one.
function dotsAlong(points, number, among) {
  const dots = [];
  const spacing = Math.max(DOT_SPACING, among * 9);
  for (let at = points[0][0] + (spacing * (number + 0.5)) / among; at < points.at(-1)[0]; at += spacing) {
    const next = points.findIndex(([x]) => x > at);
    const [[x1, y1], [x2, y2]] = [points[next - 1], points[next]];
    dots.push([at, y1 + ((y2 - y1) * (at - x1)) / (x2 - x1)]);
  }
  return dots.length ? dots : points;
}

function legendKey(name, colour, dashes) {
  const sample = make("line", { x1: 0, x2: 22, y1: 5, y2: 5, stroke: colour, "stroke-dasharray": dashes });
  return make("span", { "data-name": name }, make("svg", { width: 22, height: 10, "aria-hidden": true }, sample), name);
}

// Guides are named in the legend, where no curve can run through the words.
function drawLines(holder, across, up, xs, series, guides) {
  const { svg, x, y, level, upright } = frame(holder, across, up);
  const legend = make("div", { class: "legend" });
  const dotLayer = make("g");
  series.forEach(({ name, values, colour, dashes = "none" }, number) => {
    const points = values.map((value, n) => [x(xs[n]), y(value)]);
    const line = make("polyline", { "data-name": name, points: points.join(" "), stroke: colour, "stroke-dasharray": dashes });
    const dots = dotsAlong(points, number, series.length).map(([cx, cy]) => make("circle", { cx, cy, r: 3.5 }));
    svg.append(line);
    dotLayer.append(make("g", { "data-name": name, fill: colour }, ...dots));
    const key = legendKey(name, colour, dashes);
    key.tabIndex = 0;
    const single = (on) => () => {
      for (const part of svg.querySelectorAll("[data-name]")) part.classList.toggle("faded", on && part.dataset.name !== name);
    };
    key.onpointerenter = key.onfocus = single(true);
    key.onpointerleave = key.onblur = single(false);
    legend.append(key);
  });
  for (const guide of guides) {
    const line = "x" in guide ? upright("guide", guide.x) : level("guide", guide.y);
    line.setAttribute("stroke-dasharray", guide.dashes);
    svg.append(line);
    legend.append(legendKey(guide.name, "var(--quiet)", guide.dashes));
  }
  svg.append(dotLayer);
  holder.replaceChildren(svg, legend);
}

function drawBars(holder, across, up, heights, colour) {
  const { svg, x, y } = frame(holder, across, up);
  const width = (x(1) - x(0)) * 0.8;
  heights.forEach((height, n) => {
    const bar = { x: x(n) - width / 2, y: y(height), width, height: y(0) - y(height), fill: colour };
    svg.append(make("rect", bar, make("title", {}, `${across.label(n)}: ${height.toLocaleString("en-US")}`)));
  });
  holder.replaceChildren(svg);
}
