// A listbox that builds only the rows in view.

import { element } from "./dom.js";

const SPARE_ROWS = 4;

export class List {
  #items = [];
  #chosen = null;
  /** Where the chosen item was last, which still counts once a filter has taken it away. */
  #place = 0;
  #rows = new Map();

  /** Its rows are as high as the box's `--row` says. Enter or Down in `finder` goes to them. */
  constructor(box, { finder, key, cells, choose }) {
    Object.assign(this, { box, key, cells, choose, canvas: element("div") });
    finder.addEventListener("input", () => this.rewind());
    finder.addEventListener("keydown", (event) => this.#enter(event));
    Object.assign(box, { role: "listbox", tabIndex: 0 });
    box.append(this.canvas);
    box.addEventListener("scroll", () => this.#draw());
    box.addEventListener("keydown", (event) => this.#move(event));
    // On the press, since a live update could replace the row before the release.
    this.canvas.addEventListener("mousedown", (event) => {
      const row = event.target.closest("[role=option]");
      if (row) choose(this.#items[row.ariaPosInSet - 1]);
    });
    new ResizeObserver(() => this.#draw(true)).observe(box);
  }

  get height() {
    return parseInt(getComputedStyle(this.box).getPropertyValue("--row"));
  }

  /** For a list that is about to hold other things. */
  rewind() {
    this.box.scrollTop = this.#place = 0;
  }

  /** Rows that arrive above those in view do not push them down. */
  show(items, chosen) {
    const { box, height } = this;
    const top = Math.floor(box.scrollTop / height);
    const anchor = top > 0 && this.#items[top];
    this.#items = items;
    this.#chosen = chosen;
    const place = this.#indexOf(chosen);
    if (place >= 0) this.#place = place;
    this.canvas.style.height = `${items.length * height}px`;
    const moved = anchor ? this.#indexOf(this.key(anchor)) : -1;
    if (moved >= 0 && moved !== top) box.scrollTop += (moved - top) * height;
    this.#draw(true);
  }

  reveal() {
    const { box, height } = this;
    const top = this.#indexOf(this.#chosen) * height;
    if (top >= 0) box.scrollTop = Math.max(Math.min(box.scrollTop, top), top + height - box.clientHeight);
    this.#draw();
  }

  #indexOf(key) {
    return this.#items.findIndex((item) => this.key(item) === key);
  }

  #move(event) {
    const page = Math.floor(this.box.clientHeight / this.height);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (!(event.key in steps) || !this.#items.length) return;
    event.preventDefault();
    const step = steps[event.key];
    // The row that followed one that has left is now in its place.
    const hasLeft = this.#indexOf(this.#chosen) < 0;
    this.#chooseAt(this.#place + step - (hasLeft && step > 0));
  }

  #enter(event) {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing || !this.#items.length) return;
    event.preventDefault();
    this.box.focus();
    this.#chooseAt(0);
  }

  #chooseAt(index) {
    this.choose(this.#items[Math.max(0, Math.min(index, this.#items.length - 1))]);
    this.reveal();
  }

  #draw(afresh = false) {
    const { box, height } = this;
    const first = Math.max(Math.floor(box.scrollTop / height) - SPARE_ROWS, 0);
    const end = Math.min(first + Math.ceil(box.clientHeight / height) + 2 * SPARE_ROWS, this.#items.length);
    const rows = new Map();
    this.canvas.style.height = `${this.#items.length * height}px`;
    for (let index = first; index < end; index++) {
      rows.set(index, (!afresh && this.#rows.get(index)) || this.#row(index, height));
    }
    this.#rows = rows;
    this.canvas.replaceChildren(...rows.values());
    const active = [...rows.values()].find((row) => row.ariaSelected === "true");
    if (active) box.setAttribute("aria-activedescendant", active.id);
    else box.removeAttribute("aria-activedescendant");
  }

  #row(index, height) {
    const item = this.#items[index];
    const row = Object.assign(element("div", "", ...this.cells(item)), {
      id: `${this.box.id}-${index}`,
      role: "option",
      ariaSelected: this.key(item) === this.#chosen,
      ariaPosInSet: index + 1,
      ariaSetSize: this.#items.length,
    });
    Object.assign(row.style, { top: `${index * height}px`, height: `${height}px` });
    return row;
  }
}
