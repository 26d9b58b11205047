// Says whether the figures are live, and if they are not, how old they are and how to go on.

import { Unreachable } from "./api.js";
import { $, element, when, write } from "./dom.js";

let heardAt = null;

export function showConnected(overview) {
  heardAt = Date.now() / 1000;
  show(overview.finished ? "Finished" : "Live", []);
}

export function showLocked() {
  show("Locked", []);
}

export function showTrouble(error, overview) {
  const age = heardAt ? ` The figures here are old: they are from ${when(heardAt)}. ` : " ";
  if (!(error instanceof Unreachable)) return show("Failing", [`This cannot be shown: ${error.message}`, age]);
  if (error.silent) {
    const advice = "If it was suspended with Ctrl-Z, fg wakes it. This page keeps trying.";
    return show("Not answering", ["hotset is not answering.", age, advice]);
  }
  const command = overview?.reopen && [", or run ", element("code", "", overview.reopen)];
  show("Stopped", ["hotset has stopped.", age, "Start it again and open the link that it prints", ...(command || []), "."]);
}

function show(status, explanation) {
  write($("status"), status);
  $("status").className = { Live: "live", Finished: "finished" }[status] ?? "";
  document.body.classList.toggle("stale", explanation.length > 0);
  $("trouble").hidden = !explanation.length;
  const text = element("span", "", ...explanation);
  if ($("trouble").textContent !== text.textContent) $("trouble").replaceChildren(text);
}
