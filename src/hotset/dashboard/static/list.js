// A listbox that builds only the rows in view.

import { element } from "./dom.js";

const SPARE_ROWS = 4;

export class List {
  #items = [];
  #chosen = null;
  #rows = new Map();

  constructor(box, { height, key, cells, choose }) {
    Object.assign(this, { box, height, key, cells, choose, canvas: element("div") });
    Object.assign(box, { role: "listbox", tabIndex: 0 });
    box.append(this.canvas);
    box.addEventListener("scroll", () => this.#draw());
    box.addEventListener("keydown", (event) => this.#move(event));
    // On the press, since a live update could replace the row before the release.
    this.canvas.addEventListener("mousedown", (event) => {
      const row = event.target.closest("[role=option]");
      if (row) choose(this.#items[row.ariaPosInSet - 1]);
    });
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  /** Rows that arrive above those in view do not push them down. */
  show(items, chosen) {
    const top = Math.floor(this.box.scrollTop / this.height);
    const anchor = top > 0 && this.#items[top];
    this.#items = items;
    this.#chosen = chosen;
    this.canvas.style.height = `${items.length * this.height}px`;
    const moved = anchor ? this.#indexOf(this.key(anchor)) : -1;
    if (moved >= 0 && moved !== top) this.box.scrollTop += (moved - top) * this.height;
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
    const index = this.#indexOf(this.#chosen) + steps[event.key];
    this.choose(this.#items[Math.max(0, Math.min(index, this.#items.length - 1))]);
    this.reveal();
  }

  #draw(afresh = false) {
    const { box, height } = this;
    const first = Math.max(Math.floor(box.scrollTop / height) - SPARE_ROWS, 0);
    const end = Math.min(first + Math.ceil(box.clientHeight / height) + 2 * SPARE_ROWS, this.#items.length);
    const rows = new Map();
    for (let index = first; index < end; index++) {
      rows.set(index, (!afresh && this.#rows.get(index)) || this.#row(index));
    }
    this.#rows = rows;
    this.canvas.replaceChildren(...rows.values());
    const active = [...rows.values()].find((row) => row.ariaSelected === "true");
    if (active) box.setAttribute("aria-activedescendant", active.id);
    else box.removeAttribute("aria-activedescendant");
  }

  #row(index) {
    const item = this.#items[index];
    const row = Object.assign(element("div", "", ...this.cells(item)), {
      id: `${this.box.id}-${index}`,
      role: "option",
      ariaSelected: this.key(item) === this.#chosen,
      ariaPosInSet: index + 1,
      ariaSetSize: this.#items.length,
    });
    Object.assign(row.style, { top: `${index * this.height}px`, height: `${this.height}px` });
    return row;
  }
}
