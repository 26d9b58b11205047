// Holds what is chosen, keeps the data fresh, and draws everything from those two.

import { Refused, ask, takeKey } from "./api.js";
import { KINDS, STATES, blockCells, changeAt, listed, matching } from "./blocks.js";
import { restoreChoices, saveChoices } from "./choices.js";
import { showConnected, showLocked, showTrouble } from "./connection.js";
import { $, brief, counted, element, number, swatch, when, write } from "./dom.js";
import { allows, showBlock } from "./inspector.js";
import { conversationCells, inFamilies, showControls, showLedger, showTotal, showWarnings } from "./ledger.js";
import { List } from "./list.js";
import { Plots } from "./plots.js";

const POLL_MS = 1000;
// A slow answer is followed by a rest this many times as long, which leaves the proxy its CPU.
const REST = 10;
const FEWEST_REQUESTS = 10;
const CAUSES = {
  budget: "rewritten to hold the budget",
  cold: "rewritten, as the cache had expired",
  pays: "rewritten, as that pays",
  user: "rewritten for you",
};

const view = {
  overview: null,
  timeline: null,
  /** Null follows the latest request. */
  request: null,
  /** How many requests are in view, and where they end. Null is all, and the latest. */
  span: null,
  end: null,
  /** The last change that was not saved: where it was asked for, and what to say. */
  failure: null,
  ...restoreChoices(),
};

const request = () => view.request ?? view.timeline.requests.length - 1;
const ratio = () => view.timeline.requests[request()].ratio;
const chosenRow = () => view.overview?.conversations.find((row) => row.id === view.id);
const chosenBlock = () => view.timeline?.blocks.find((block) => block.ref === view.ref);

const plots = new Plots();
const conversations = new List($("conversations"), {
  finder: $("find-conversation"),
  key: (row) => row.id,
  cells: (row) => conversationCells(row, view.overview.thrashing.includes(row.id)),
  choose: (row) => open(row.id),
});
const blocks = new List($("blocks"), {
  finder: $("find-block"),
  key: (block) => block.ref,
  cells: (block) => blockCells(block, request(), ratio()),
  choose: (block) => update({ ref: block.ref }),
});

// Drawing.

function drawOverview() {
  const { conversations: rows } = view.overview;
  const wanted = $("find-conversation").value.trim().toLowerCase();
  showTotal(rows);
  const found = rows.filter((row) => `${row.title} ${row.id} ${row.model} ${row.project}`.toLowerCase().includes(wanted));
  conversations.show(inFamilies(found), view.id);
  $("no-conversation").hidden = found.length > 0;
}

function drawConversation() {
  const { timeline, id } = view;
  const row = chosenRow();
  if (!row) return;
  const count = timeline?.requests.length;
  $("simulated").hidden = !row.simulated;
  showLedger(row);
  showControls(row);
  for (const place of ["block-failure", "control-failure"]) {
    const applies = view.failure?.place === place && (!view.failure.ref || view.failure.ref === view.ref);
    write($(place), applies ? view.failure.text : "");
  }
  $("window").hidden = $("details").hidden = !count;
  $("warnings").hidden = !timeline;
  if (timeline) showWarnings(row, timeline);
  if (!count) return blocks.show([], null);

  const present = new Set([...view.kinds, ...timeline.blocks.map((block) => block.kind)]);
  for (const button of $("kinds").children) button.hidden = !present.has(button.value);
  const now = request();
  const span = Math.min(view.span ?? count, count);
  const end = Math.min(Math.max(view.end ?? count, now + 1, span), now + span, count);
  view.end = view.request === null ? null : end;
  const found = matching(timeline.blocks, view.kinds, $("find-block").value);
  plots.draw(timeline, found, end - span, end, view.ref);
  $("cursor").style.left = `${plots.x(now + 0.5)}px`;
  $("cursor").hidden = $("follow").hidden = view.request === null;
  Object.assign($("moment"), { max: count - 1, value: now, ariaValueText: described(now) });
  write($("readout"), described(now));
  $("zoom-in").ariaDisabled = span <= FEWEST_REQUESTS;
  $("zoom-out").ariaDisabled = span === count;

  const shown = listed(found, now, $("which").value, $("order").value);
  write($("count"), number(shown.length));
  blocks.show(shown, view.ref);
  $("no-block").hidden = shown.length > 0;
  showBlock({ id, block: chosenBlock(), blocks: timeline.blocks, request: now, ratio: ratio(), sent: view.sent });
}

function described(index) {
  const { at, sent, cause, automatic, recalls, rereads, thinking_dropped: thoughts } = view.timeline.requests[index];
  const facts = [
    `Request ${number(index + 1)}`,
    when(at),
    `${brief(sent)} tokens`,
    cause === "budget" && automatic ? "rewritten to stay within the limit" : CAUSES[cause],
    recalls && counted(recalls, "recall"),
    rereads && counted(rereads, "re-read"),
    thoughts && `${counted(thoughts, "thinking block")} dropped`,
  ];
  return facts.filter(Boolean).join(" · ");
}

function update(changes) {
  Object.assign(view, changes);
  drawConversation();
}

function showPage(page) {
  for (const name of ["locked", "empty"]) $(name).hidden = page !== name;
  for (const tag of ["nav", "main"]) document.querySelector(tag).hidden = page !== "data";
}

// Fetching. One refresh runs at a time, so an old answer never lands on a new one.

let hurry = false;
let wake = () => {};

function refreshSoon() {
  hurry = true;
  wake();
}

function open(id) {
  if (id === view.id) return;
  blocks.rewind();
  update({ id, timeline: null, request: null, span: null, end: null, ref: null, failure: null });
  if (view.overview) drawOverview();
  refreshSoon();
}

function followLink() {
  open(takeKey() ?? view.id);
  wake();
}

async function refreshOverview() {
  const overview = await ask("conversations", { seen: view.overview?.version ?? "" });
  view.overview = overview ?? view.overview;
  const rows = view.overview.conversations;
  showPage(rows.length ? "data" : "empty");
  if (!overview) return;
  if (rows.length && !rows.some((row) => row.id === view.id)) open(rows[0].id);
  drawOverview();
  drawConversation();
}

async function refreshConversation() {
  const { id } = view;
  if (id === null) return;
  const timeline = await ask("conversation", { id, seen: view.timeline?.version ?? "" });
  if (!timeline || id !== view.id) return;
  const isFirst = !view.timeline;
  update({ timeline, request: view.request < timeline.requests.length ? view.request : null });
  if (isFirst) blocks.reveal();
}

/** Whether the server answered. */
async function refresh() {
  try {
    // Someone who has just clicked is waiting for the conversation alone.
    const urgent = hurry && view.overview;
    hurry = false;
    if (!urgent) await refreshOverview();
    await refreshConversation();
  } catch (error) {
    if (error instanceof Refused && error.status === 401) {
      view.overview = null;
      showPage("locked");
      showLocked();
    } else showTrouble(error, view.overview);
    return false;
  }
  const wasStale = !$("trouble").hidden;
  showConnected(view.overview);
  // What failed to load meanwhile is asked for again.
  if (wasStale) drawConversation();
  return true;
}

async function poll() {
  for (;;) {
    const began = performance.now();
    const answered = await refresh();
    const rest = Math.min(Math.max(POLL_MS, answered * REST * (performance.now() - began)), 10 * POLL_MS);
    if (hurry) continue;
    await new Promise((resolve) => {
      wake = resolve;
      if (!document.hidden) setTimeout(resolve, rest);
    });
  }
}

/** A failure stays at `place` until the next try. */
async function save(route, query, place) {
  const { id } = view;
  try {
    await ask(route, { id, ...query }, "POST");
  } catch (error) {
    const text = `That ${error.silent ? "may not have been" : "was not"} saved: ${error.message}`;
    if (id === view.id) update({ failure: { place, ref: query.ref, text } });
    return;
  }
  update({ failure: null, request: null });
  if (query.ref) refreshSoon();
  else wake();
}

function steer(action) {
  const block = chosenBlock();
  if (block && allows(block, action)) save("steer", { ref: block.ref, action }, "block-failure");
}

// Input.

const unlessLatest = (index) => (index >= view.timeline.requests.length - 1 ? null : index);

function zoom(factor) {
  const count = view.timeline.requests.length;
  const span = Math.max(Math.round((view.span ?? count) * factor), FEWEST_REQUESTS);
  update({ span: span < count ? span : null, end: request() + Math.ceil(span / 2) });
}

function pointedAt(event) {
  const index = plots.requestAt(event.offsetX);
  const block = event.target === $("map") && plots.blockAt(event.offsetY);
  return [index, block && changeAt(block, index) ? block : null];
}

$("plots").onpointermove = (event) => {
  if (!view.timeline) return;
  const [index, block] = pointedAt(event);
  const about = block && `${changeAt(block, index).state} · ${block.label}`;
  $("tip").replaceChildren(element("div", "cut", about), element("div", "quiet", described(index)));
  $("tip").hidden = false;
  const left = Math.min(event.offsetX + 12, plots.width - $("tip").offsetWidth);
  Object.assign($("tip").style, { left: `${left}px`, top: `${event.target.offsetTop + event.offsetY + 16}px` });
};
$("plots").onpointerleave = () => ($("tip").hidden = true);
$("plots").onclick = (event) => {
  const [index, block] = pointedAt(event);
  update({ request: unlessLatest(index), ref: block?.ref ?? view.ref });
  blocks.reveal();
};
$("moment").oninput = () => update({ request: unlessLatest($("moment").valueAsNumber) });
$("follow").onclick = () => {
  $("moment").focus();
  update({ request: null, end: null });
};
$("zoom-in").onclick = () => zoom(1 / 2);
$("zoom-out").onclick = () => zoom(2);
$("find-conversation").oninput = drawOverview;
$("pause").onclick = () => save("pause", { paused: !chosenRow().paused }, "control-failure");
$("controls").onsubmit = (event) => {
  event.preventDefault();
  save("budget", { tokens: $("budget").value.trim() }, "control-failure");
};
for (const id of ["find-block", "which", "order"]) {
  $(id).oninput = () => {
    blocks.rewind();
    drawConversation();
  };
}
$("show-original").onclick = () => update({ sent: false });
$("show-sent").onclick = () => update({ sent: true });
for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => steer(button.dataset.action);

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("[type=search], #budget, select")) return;
  const action = event.target.closest("#details") && { p: "pin", u: "unpin", e: "evict" }[event.key];
  if (action) steer(action);
  else if (event.key === "/") $("find-block").focus();
  else if ("+=-".includes(event.key) && view.timeline) zoom(event.key === "-" ? 2 : 1 / 2);
  else return;
  event.preventDefault();
};

const dark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (dark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  $("theme").textContent = theme === "dark" ? "Light" : "Dark";
  drawConversation();
}

$("theme").onclick = () => {
  const wanted = $("theme").textContent.toLowerCase();
  if ((wanted === "dark") === dark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", wanted);
  applyTheme();
};
dark.onchange = applyTheme;
document.onvisibilitychange = () => wake();
new ResizeObserver(drawConversation).observe($("plots"));
window.onpagehide = () => saveChoices(view);
window.onhashchange = followLink;

$("kinds").append(
  ...Object.entries(KINDS).map(([kind, name]) => {
    const button = Object.assign(element("button", "", swatch(kind), name), { ariaPressed: view.kinds.has(kind), value: kind });
    button.onclick = () => {
      if (!view.kinds.delete(kind)) view.kinds.add(kind);
      button.ariaPressed = view.kinds.has(kind);
      drawConversation();
    };
    return button;
  }),
);
const recallMark = element("span", "", "●");
recallMark.style.color = "var(--recall)";
$("legend").append(
  ...Object.entries(STATES).flatMap(([state, alpha]) => (alpha ? element("span", "", swatch("read", alpha), state) : [])),
  element("span", "", swatch("overhead"), "system, tools, thinking"),
  element("span", "", "▼ rewrite"),
  element("span", "", recallMark, "recall or re-read"),
);

followLink();
applyTheme();
poll();
