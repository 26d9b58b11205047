// A conversation's row in the list, its heading, its warnings and its ledger.

import { $, brief, counted, dollars, element, number, tone, when, write } from "./dom.js";

const isWatched = (row) => row.id.startsWith("watch:");
const titleOf = (row) => row.title || row.id;

/** The same rows, with each sub-agent under its parent. */
export function inFamilies(rows) {
  const families = Map.groupBy(rows, (row) => row.parent ?? row.id).values();
  return [...families].flatMap((family) => family.sort((a, b) => !b.parent - !a.parent || a.started - b.started));
}

export function conversationCells(row, thrashing) {
  const marks = [row.paused && "paused", isWatched(row) && "watched", row.simulated && "simulated"].filter(Boolean);
  const facts = [row.parent ? "sub-agent" : row.project, ...marks, when(row.updated), !marks.length && counted(row.steps, "step")];
  return [
    element(
      "div",
      row.parent ? "bar under" : "bar",
      Object.assign(element("span", "cut", titleOf(row)), { title: titleOf(row) }),
      thrashing && element("span", "badge warn", "thrashing"),
    ),
    element(
      "div",
      row.parent ? "bar facts under" : "bar facts",
      element("span", "cut quiet", facts.filter(Boolean).join(" · ")),
      element("span", tone(row.saved), dollars(row.saved)),
    ),
  ];
}

export function showTotal(rows) {
  const net = (some) => {
    const saved = some.reduce((sum, row) => sum + (row.saved ?? 0), 0);
    return `${dollars(Math.abs(saved))} ${saved < 0 ? "lost" : "saved"}`;
  };
  const watched = rows.filter(isWatched);
  const simulated = rows.filter((row) => row.simulated);
  const managed = rows.filter((row) => !isWatched(row) && !row.simulated);
  const parts = [
    counted(rows.length, "conversation"),
    managed.length && `${net(managed)}, net`,
    watched.length && `${net(watched)} had the watched ones been managed`,
    simulated.length && (simulated.length < rows.length ? `${number(simulated.length)} simulated, and left out` : `${net(simulated)} in simulation`),
  ];
  write($("total"), parts.filter(Boolean).join(" · "));
}

function card(name, figure, note, colour = "") {
  return element("div", "card", element("dt", "", name), element("dd", `figure ${colour}`, figure), element("dd", "quiet", note));
}

function netCard(row) {
  const tokens = `${brief(row.tokens_sent)} tokens in place of ${brief(row.tokens_without)}`;
  if (row.saved === null) return card("Net", "no price", tokens);
  const lost = row.saved < 0;
  const name = `${isWatched(row) ? "Would have " : "Net "}${lost ? "lost" : "saved"}`;
  const share = row.cost_without ? ` · ${number(Math.abs(row.saved / row.cost_without) * 100)}%` : "";
  const note = `${dollars(row.cost)} in place of about ${dollars(row.cost_without)}`;
  const made = card(name, dollars(Math.abs(row.saved)) + share, note, tone(row.saved));
  made.title = `${tokens}. At list prices; the cost without hotset is an estimate, in which the client compacts near its window and pays for that.`;
  return made;
}

export function showLedger(row) {
  write($("title"), titleOf(row));
  const about = [
    row.project,
    row.client,
    row.model,
    counted(row.requests, "request"),
    row.unmanaged && `${number(row.unmanaged)} passed through untouched`,
    row.unpriced && `${number(row.unpriced)} with no known price`,
    row.id,
  ];
  write($("about"), about.filter(Boolean).join(" · "));
  const rereads = row.rereads ? `, ${counted(row.rereads, "re-read")}` : "";
  $("ledger").replaceChildren(
    netCard(row),
    card("Cache reads", dollars(row.read_cost), `${number((row.cache_read / (row.tokens_sent || 1)) * 100)}% of ${brief(row.tokens_sent)} tokens`),
    card("Rewrites", dollars(row.rewrite_cost), counted(row.rewrites, "rewrite")),
    card("Recalls", dollars(row.recall_cost), counted(row.recalls, "recall") + rereads),
    card("Thinking dropped", number(row.thinking_dropped), row.thinking_dropped === 1 ? "block" : "blocks"),
  );
}

export function showControls(row) {
  $("controls").hidden = isWatched(row);
  write($("pause"), row.paused ? "Resume" : "Pause");
  // What is being typed outlasts updates, until the conversation or its budget is another.
  const shown = `${row.id} ${row.budget}`;
  if ($("budget").dataset.shown === shown) return;
  $("budget").dataset.shown = shown;
  $("budget").value = row.budget ?? "";
}

export function showWarnings(row, timeline) {
  const notes = [
    ...timeline.warnings,
    row.paused && "Paused. Its requests pass through untouched, and the window below is the last that hotset planned.",
    isWatched(row) && "Watch only. Requests went out unchanged; this is what hotset would have done.",
    !timeline.requests.length && "Its requests passed through untouched, so there is no window to show.",
  ].filter(Boolean);
  if ($("warnings").textContent === notes.join("")) return;
  $("warnings").replaceChildren(...notes.map((text) => element("p", "warn", text)));
}
