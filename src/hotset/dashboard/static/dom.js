// Building elements and wording numbers. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

/** Leaves an unchanged text alone, so that a selection survives and nothing is read out again. */
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function swatch(colour, opacity = 1) {
  const made = element("span", "swatch");
  Object.assign(made.style, { background: `var(--${colour})`, opacity });
  return made;
}

const plain = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const date = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const time = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });

export const number = (value) => plain.format(Math.round(value));
export const brief = (value) => compact.format(Math.round(value)).replace("K", "k");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const tone = (saved) => (saved > 0 ? "gain" : saved < 0 ? "loss" : "quiet");

export function dollars(amount) {
  if (amount === null) return "no price";
  const size = Math.abs(amount);
  const digits = size > 0 && size < 0.01 ? 4 : 2;
  const figure = size.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${amount < 0 ? "−" : ""}$${figure}`;
}

export function when(seconds) {
  const then = new Date(seconds * 1000);
  return (then.toDateString() === new Date().toDateString() ? time : date).format(then);
}
