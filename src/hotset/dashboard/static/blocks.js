// What blocks are called, and which of them are shown.

import { brief, element, swatch } from "./dom.js";

export const KINDS = {
  prompt: "Prompts",
  reply: "Replies",
  read: "Reads",
  edit: "Edits",
  search: "Searches",
  command: "Commands",
  recall: "Recalls",
  other: "Other",
};

/** How strongly each state is painted. */
export const STATES = { whole: 1, pages: 0.58, outline: 0.36, stub: 0.17, folded: 0.07, gone: 0 };

export const changeAt = (block, request) => block.changes.findLast((change) => change.request <= request);

const WHICH = {
  all: () => true,
  whole: (block, state) => state === "whole",
  evicted: (block, state) => state !== "whole",
  pinned: (block) => block.steered === "pin" || (block.pin && !block.fixed),
  recalled: (block) => block.recalled > 0,
};

export function matching(blocks, kinds, text) {
  const wanted = text.trim().toLowerCase();
  return blocks.filter(
    (block) =>
      (!kinds.size || kinds.has(block.kind)) &&
      (!wanted || block.ref.includes(wanted) || block.label.toLowerCase().includes(wanted)),
  );
}

export function listed(blocks, request, which, order) {
  const shown = blocks.filter((block) => {
    const change = changeAt(block, request);
    return change && WHICH[which](block, change.state);
  });
  if (order === "largest") return shown.sort((a, b) => b.tokens - a.tokens);
  return order === "newest" ? shown.reverse() : shown;
}

/** Paths are cut to their last two parts, which tell files apart where their first do not. */
export const shortLabel = (block) => block.label.replace(/(?<=\s)(?:[\w.~:-]*[/\\]){2,}(?=[\w.-]+[/\\][\w.-]+)/g, "…/");

export function blockCells(block, request, ratio) {
  const { state, tokens } = changeAt(block, request);
  const badge = { pin: "pinned", evict: "evicted by you" }[block.steered] ?? (block.recalled ? "recalled" : "");
  const left = state === "whole" ? "" : `${brief(tokens * ratio)} of `;
  const call = block.voice === "call";
  return [
    Object.assign(element("span", "number quiet", String(block.step)), { title: "Step" }),
    swatch(block.kind, Math.max(STATES[state], 0.25)),
    Object.assign(element("span", call ? "cut quiet" : "cut", call && "call · ", shortLabel(block)), { title: block.label }),
    element("span", badge && "badge", badge),
    element("span", state === "whole" ? "" : "quiet", state),
    element("span", "number", element("span", "quiet", left), brief(block.tokens * ratio)),
  ];
}
