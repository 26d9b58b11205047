// Three plots over one axis of requests: the window's size, the map of its blocks, and the money.

import { KINDS, STATES } from "./blocks.js";
import { $, brief, dollars } from "./dom.js";

const LEFT = 58;
const RIGHT = 8;
const MARKS = 16;
const AXIS = 18;
const TALLEST_ROW = 14;

/** A canvas cannot resolve light-dark(), so an element does it. */
function palette() {
  const probe = $("cursor");
  const names = [...Object.keys(KINDS), "overhead", "ink", "quiet", "line", "card", "gain", "loss"];
  return Object.fromEntries(
    names.map((name) => {
      probe.style.color = `var(--${name})`;
      return [name, getComputedStyle(probe).color];
    }),
  );
}

function* ticks(from, to, most) {
  const rough = Math.max((to - from) / most, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) yield tick;
}

/** For each request, the tokens of each kind that are whole, and that stand in for the rest. */
function bandsOf({ requests, blocks }) {
  const column = () => new Float64Array(requests.length);
  const byKind = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, [column(), column()]]));
  for (const { kind, changes } of blocks) {
    changes.forEach(({ request, state, tokens }, index) => {
      const band = byKind[kind][state === "whole" ? 1 : 0];
      band[request] += tokens;
      if (changes[index + 1]) band[changes[index + 1].request] -= tokens;
    });
  }
  const bands = Object.entries(byKind).flatMap(([colour, pair]) =>
    pair.map((sizes, whole) => ({ colour, sizes, alpha: whole ? 1 : STATES.outline })),
  );
  const running = bands.map(() => 0);
  const overhead = column();
  requests.forEach(({ sent, head, ratio }, request) => {
    let sum = 0;
    bands.forEach((band, index) => (sum += running[index] += band.sizes[request]));
    const scale = Math.min(ratio, (sent - head) / (sum || 1));
    bands.forEach((band, index) => (band.sizes[request] = running[index] * scale));
    overhead[request] = sent - sum * scale;
  });
  return [{ colour: "overhead", sizes: overhead, alpha: 1 }, ...bands];
}

export class Plots {
  #rows = [];
  #bands = new WeakMap();

  /** Requests from `from` up to `to`, and in the map only `blocks`. */
  draw(timeline, blocks, from, to, chosen) {
    Object.assign(this, { from, to, colours: palette(), width: $("plots").clientWidth });
    if (!this.#bands.has(timeline)) this.#bands.set(timeline, bandsOf(timeline));
    this.#size(timeline.requests, this.#bands.get(timeline));
    this.#map(blocks, chosen);
    this.#saved(timeline.requests);
  }

  /** Of a request's left edge. */
  x(request) {
    return LEFT + ((request - this.from) / (this.to - this.from)) * (this.width - LEFT - RIGHT);
  }

  requestAt(x) {
    const request = this.from + Math.floor(((x - LEFT) / (this.width - LEFT - RIGHT)) * (this.to - this.from));
    return Math.max(this.from, Math.min(request, this.to - 1));
  }

  blockAt(y) {
    return this.#rows.find((row) => row.top <= y && y < row.bottom)?.block;
  }

  #begin(id) {
    const canvas = $(id);
    const height = canvas.clientHeight;
    Object.assign(canvas, { width: this.width * devicePixelRatio, height: height * devicePixelRatio });
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle", lineJoin: "round" });
    return [this.pen, height];
  }

  #text(text, x, y, textAlign = "right", colour = "quiet") {
    const style = { textAlign, globalAlpha: 1, lineWidth: 3, strokeStyle: this.colours.card, fillStyle: this.colours[colour] };
    Object.assign(this.pen, style).strokeText(text, x, y);
    this.pen.fillText(text, x, y);
  }

  #stroke(colour, dashes = [], lineWidth = 1) {
    Object.assign(this.pen, { globalAlpha: 1, lineWidth, strokeStyle: this.colours[colour] }).setLineDash(dashes);
    this.pen.stroke();
    this.pen.setLineDash([]);
  }

  /** Starts a path of one level for each request. */
  #stairs(yOf) {
    this.pen.beginPath();
    for (let request = this.from; request < this.to; request++) {
      const y = yOf(request);
      this.pen.lineTo(this.x(request), y);
      this.pen.lineTo(this.x(request + 1), y);
    }
  }

  #fillDownTo(y, colour, globalAlpha) {
    this.pen.lineTo(this.x(this.to), y);
    this.pen.lineTo(LEFT, y);
    for (const [name, alpha] of [["card", 1], [colour, globalAlpha]]) {
      Object.assign(this.pen, { fillStyle: this.colours[name], globalAlpha: alpha }).fill();
    }
  }

  #size(requests, bands) {
    const [pen, height] = this.#begin("size");
    const shown = requests.slice(this.from, this.to);
    const last = shown.at(-1);
    // A limit that the user did not choose may be far off, and is no reason to flatten the plot.
    const wanted = (r) => Math.min(r.budget, r.automatic ? Math.min(r.without, 3 * r.sent) : 2 * r.without);
    const most = 1.3 * shown.reduce((top, r) => Math.max(top, r.sent, wanted(r)), 1);
    const floor = height - 8;
    const y = (tokens) => floor - (tokens / most) * (floor - MARKS);
    for (const tick of ticks(0, most, 4)) {
      Object.assign(pen, { fillStyle: this.colours.line }).fillRect(LEFT, Math.round(y(tick)), this.width - LEFT - RIGHT, 1);
      this.#text(brief(tick), LEFT - 8, y(tick));
    }
    pen.save();
    pen.beginPath();
    pen.rect(0, MARKS, this.width, height);
    pen.clip();
    // From the top down, each over the last, which leaves no seams.
    const tops = requests.map((request) => request.sent);
    for (const { colour, sizes, alpha } of bands.toReversed()) {
      if (!sizes.some(Boolean)) continue;
      this.#stairs((request) => y(tops[request]));
      this.#fillDownTo(floor, colour, alpha);
      sizes.forEach((size, request) => (tops[request] -= size));
    }
    this.#stairs((request) => Math.round(y(requests[request].budget)) + 0.5);
    this.#stroke("ink", [5, 4]);
    this.#stairs((request) => y(Math.min(requests[request].without, 2 * most)));
    this.#stroke("quiet");
    pen.restore();
    const since = this.x(this.from + shown.findLastIndex((request) => request.budget !== last.budget) + 1);
    const limit = `${last.automatic ? "limit" : "budget"} ${brief(last.budget)}`;
    if (last.budget < most) this.#text(limit, Math.min(since + 4, this.width - 80), y(last.budget) - 8, "left", "ink");
    // Beside the line's end, or where it leaves the plot.
    const leaves = shown.findIndex((request) => request.without > most);
    const edge = leaves < 0 ? this.width - RIGHT - 4 : this.x(this.from + leaves) + 6;
    const label = `${brief(last.without)} without hotset${last.without > most ? " ↑" : ""}`;
    const labelY = Math.max(y(last.without) - 8, MARKS + 7);
    if (leaves >= 0 && edge < this.width - 160) this.#text(label, Math.max(edge, LEFT + 90), labelY, "left");
    else this.#text(label, leaves < 0 ? edge : Math.max(edge - 50, Math.min(LEFT + 210, this.width - RIGHT)), labelY);
    this.#marks(shown);
  }

  #marks(shown) {
    const { pen } = this;
    const size = shown.length > 600 ? 2 : 3.5;
    shown.forEach(({ cause, recalls, rereads }, index) => {
      const x = this.x(this.from + index + 0.5);
      if (cause) {
        pen.beginPath();
        for (const [dx, y] of [[-size, 15 - 1.7 * size], [size, 15 - 1.7 * size], [0, 15]]) pen.lineTo(x + dx, y);
        Object.assign(pen, { fillStyle: this.colours.quiet }).fill();
      }
      if (recalls || rereads) {
        pen.beginPath();
        pen.arc(x, 4, size - 0.5, 0, 2 * Math.PI);
        Object.assign(pen, { fillStyle: this.colours.recall }).fill();
      }
    });
  }

  #map(blocks, chosen) {
    const [pen, height] = this.#begin("map");
    const { from, to } = this;
    // Zoomed in, it leaves out blocks that were already cold and stayed so.
    const shown = blocks.filter(
      (block) =>
        block.changes[0].request < to &&
        (block.ref === chosen || block.changes.some(({ state }, index) => state === "whole" && (block.changes[index + 1]?.request ?? to) > from)),
    );
    const weight = (block) => block.tokens ** 0.85;
    const unit = Math.min(height - AXIS, shown.length * TALLEST_ROW) / shown.reduce((sum, block) => sum + weight(block), 0);
    const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
    let reached = 0;
    this.#rows = shown.map((block) => ({ block, top: snap(reached), bottom: snap((reached += weight(block) * unit)) }));
    const left = (request) => snap(this.x(Math.max(from, Math.min(request, to))));
    for (const { block, top, bottom } of this.#rows) {
      if (top === bottom) continue;
      pen.fillStyle = this.colours[block.kind];
      block.changes.forEach(({ request, state }, index) => {
        pen.globalAlpha = STATES[state];
        const end = left(block.changes[index + 1]?.request ?? to);
        pen.fillRect(left(request), top, end - left(request), bottom - top - (bottom - top > 4));
      });
    }
    this.#text("oldest", LEFT - 8, 6);
    this.#text("newest", LEFT - 8, Math.max(reached - 6, 20));
    const row = this.#rows.find(({ block }) => block.ref === chosen);
    if (row) {
      const start = left(row.block.changes[0].request);
      pen.beginPath();
      pen.rect(start - 0.5, row.top - 0.5, left(to) - start + 1, row.bottom - row.top + 1);
      this.#stroke("ink");
    }
    this.#text("request", LEFT - 8, height - 7);
    for (const tick of ticks(from + 1, to, this.width / 90)) {
      const x = this.x(tick - 0.5);
      if (x > LEFT + 8 && x < this.width - 14) this.#text(String(tick), x, height - 7, "center");
    }
  }

  #saved(requests) {
    const [pen, height] = this.#begin("saved");
    let sum = 0;
    const sums = requests.map((request) => (sum += request.saved ?? 0));
    const shown = sums.slice(this.from, this.to);
    const [low, high] = [Math.min, Math.max].map((pick) => shown.reduce((a, b) => pick(a, b), 0));
    const y = (amount) => height - 4 - ((amount - low) / (high - low || 1)) * (height - 8);
    for (const [colour, part] of [["gain", Math.max], ["loss", Math.min]]) {
      this.#stairs((request) => y(part(sums[request], 0)));
      this.#fillDownTo(y(0), colour, 0.4);
    }
    Object.assign(pen, { fillStyle: this.colours.line, globalAlpha: 1 }).fillRect(LEFT, Math.round(y(0)), this.width - LEFT - RIGHT, 1);
    const priced = requests.some((request) => request.saved !== null);
    this.#text("saved", LEFT - 8, height / 2 - 7);
    this.#text(dollars(priced ? shown.at(-1) : null), LEFT - 8, height / 2 + 7, "right", shown.at(-1) < 0 ? "loss" : "ink");
  }
}
