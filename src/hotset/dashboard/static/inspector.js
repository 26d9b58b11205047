// The chosen block: why it stayed or went, its texts, and the buttons that steer it.

import { ask } from "./api.js";
import { changeAt, shortLabel } from "./blocks.js";
import { $, brief, counted, element, number, write } from "./dom.js";

const LONGEST_SHOWN = 100_000;
const NEWEST_CHANGES = 4;
const STATE_WORDS = {
  whole: "Whole in the window",
  pages: "Only some lines are in the window",
  outline: "An outline of its names is left",
  stub: "A stub is left",
  folded: "Folded into a manifest",
  gone: "Gone",
};

let loaded = null;

export function allows(block, action) {
  if (action === "unpin") return block.steered !== null;
  return !block.fixed && block.steered !== action && block.changes.at(-1).state !== "gone";
}

export function showBlock({ id, block, request, ratio, sent }) {
  const change = block && changeAt(block, request);
  $("choose").hidden = Boolean(change);
  $("chosen").hidden = !change;
  if (!change) return;
  write($("label"), shortLabel(block));
  $("label").title = block.label;
  write($("ref"), block.ref);
  const why = change === block.changes.at(-1) ? block.why : change.why;
  const recalled = block.recalled ? ` The model recalled it ${counted(block.recalled, "time")}.` : "";
  write($("why"), `${STATE_WORDS[change.state]}${why && ` — ${why}`}.${recalled}`);
  showHistory(block.changes, ratio);
  for (const button of $("chosen").querySelectorAll("[data-action]")) {
    button.ariaDisabled = !allows(block, button.dataset.action);
  }
  $("show-original").ariaPressed = !sent;
  $("show-sent").ariaPressed = sent;
  showText({ id, ref: block.ref, ...(sent && change.state !== "whole" && { request: change.request }) });
}

function showHistory(changes, ratio) {
  const lines = changes.map(({ request, state, tokens }) => `${state} at request ${request + 1} (${brief(tokens * ratio)})`);
  const items = lines.map((line, index) => Object.assign(element("li", "", line), { title: changes[index].why }));
  const earlier = items.splice(0, Math.max(items.length - NEWEST_CHANGES, 0)).length;
  const summary = Object.assign(element("li", "", counted(earlier, "earlier change")), { title: lines.slice(0, earlier).join("\n") });
  $("history").replaceChildren(...(earlier ? [summary] : []), ...items);
}

async function showText(query) {
  const wanted = JSON.stringify(query);
  if (wanted === loaded) return;
  loaded = wanted;
  $("text").textContent = "";
  try {
    const found = await ask("block", query);
    if (wanted === loaded) $("text").textContent = worded(found, query);
  } catch (error) {
    if (wanted !== loaded) return;
    loaded = null;
    $("text").textContent = `This could not be loaded: ${error.message}`;
  }
}

function worded({ text, sent, attachments }, query) {
  const shown = "request" in query ? sent || "[Nothing of it is in the prompt.]" : text;
  const rest = shown.length - LONGEST_SHOWN;
  const notes = [
    rest > 0 && `${number(rest)} more characters`,
    attachments && !("request" in query) && counted(attachments, "attachment"),
  ].filter(Boolean);
  const ending = notes.length ? `\n[And ${notes.join(" and ")}: hotset show ${query.ref} --json]` : "";
  return shown.slice(0, LONGEST_SHOWN) + ending;
}
