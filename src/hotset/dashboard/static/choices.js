// What the user has chosen on the page, kept for this tab across a reload.

import { $ } from "./dom.js";

const FIELDS = ["find-conversation", "find-block", "which", "order"];

export function saveChoices({ id, ref, sent, kinds }) {
  const fields = FIELDS.map((field) => $(field).value);
  sessionStorage.setItem("choices", JSON.stringify({ id, ref, sent, kinds: [...kinds], fields }));
}

/** Fills in the fields, and returns the rest. */
export function restoreChoices() {
  const saved = JSON.parse(sessionStorage.getItem("choices")) ?? {};
  const { id = null, ref = null, sent = false, kinds = [], fields = [] } = saved;
  fields.forEach((value, index) => ($(FIELDS[index]).value = value));
  return { id, ref, sent, kinds: new Set(kinds) };
}
