// The chosen block: why it stayed or went, its texts, and the buttons that steer it.

import { ask } from "./api.js";
import { changeAt, shortLabel } from "./blocks.js";
import { $, brief, counted, element, number, write } from "./dom.js";

const LONGEST_SHOWN = 100_000;
const MOST_NAMED = 4;
const NEWEST_CHANGES = 4;
const STATE_WORDS = {
  whole: "Whole in the window",
  pages: "Only some lines are in the window",
  outline: "An outline of its names is left",
  stub: "A stub is left",
  folded: "Folded into a digest",
  gone: "Gone",
};

let loaded = null;

export function allows(block, action) {
  if (action === "unpin") return block.steered !== null;
  if (action === "evict") return !block.stays && block.steered !== "evict";
  return !block.fixed && block.steered !== "pin" && block.changes.at(-1).state !== "gone";
}

/** What Evict would do beyond the obvious, or why it is not offered. */
function aboutEvicting(block, blocks) {
  const isWhole = block.changes.at(-1).state === "whole";
  if (block.stays) return isWhole && !block.fixed && !block.steered ? `It cannot be evicted: ${block.stays}.` : "";
  if (!block.folds) return "";
  const leaves = (other) => other.step === block.step && other.kind !== "prompt" && other.changes.at(-1).state !== "gone";
  const others = blocks.filter((other) => other !== block && leaves(other));
  const named = others.slice(0, MOST_NAMED).map((other) => `the ${other.voice} “${shortLabel(other)}”`);
  const rest = others.length > MOST_NAMED ? ` and ${number(others.length - MOST_NAMED)} more` : "";
  return `Evicting it folds its whole step into a digest, with ${named.join(", ")}${rest}.`;
}

export function showBlock({ id, block, blocks, request, ratio, sent }) {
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
  write($("evicting"), aboutEvicting(block, blocks));
  $("tidied").hidden = !(sent && block.tidied && change.state === "whole");
  showHistory(block.changes, ratio);
  for (const button of $("chosen").querySelectorAll("[data-action]")) {
    button.ariaDisabled = !allows(block, button.dataset.action);
  }
  $("show-original").ariaPressed = !sent;
  $("show-sent").ariaPressed = sent;
  showText({ id, ref: block.ref, ...(sent && change.state !== "whole" && { request: change.request }) });
}

function showHistory(all, ratio) {
  // A change of the wording alone is not worth a line.
  const changes = all.filter(({ state, tokens }, index) => state !== all[index - 1]?.state || tokens !== all[index - 1].tokens);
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
