// A conversation's row in the list, its heading, its warnings and its ledger.

import { $, brief, counted, dollars, element, number, tone, when, write } from "./dom.js";

const isWatched = (row) => row.id.startsWith("watch:");
const titleOf = (row) => row.title || row.id;

export function conversationCells(row, thrashing) {
  const facts = [when(row.updated), row.id.includes("/") && "sub-agent", counted(row.steps, "step")];
  const badge = thrashing ? element("span", "badge warn", "thrashing") : isWatched(row) && element("span", "badge", "watched");
  return [
    element("div", "cut", titleOf(row)),
    element(
      "div",
      "bar",
      element("span", "cut quiet", facts.filter(Boolean).join(" · ")),
      badge,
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
  const managed = rows.filter((row) => !isWatched(row));
  const parts = [
    counted(rows.length, "conversation"),
    managed.length && `${net(managed)}, net`,
    watched.length && `${net(watched)} had the watched ones been managed`,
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

export function showWarnings(row, timeline) {
  const notes = [
    ...timeline.warnings,
    isWatched(row) && "Watch only. Requests went out unchanged; this is what hotset would have done.",
    !timeline.requests.length && "Its requests passed through untouched, so there is no window to show.",
  ].filter(Boolean);
  if ($("warnings").textContent === notes.join("")) return;
  $("warnings").replaceChildren(...notes.map((text) => element("p", "warn", text)));
}
