// The flame graph. The canvas is only as large as the window on it, however deep the stacks are.

const ROW = 19;
const NARROWEST = 0.75;
const NARROWEST_WITH_TEXT = 34;
const PADDING = 4;

class Graph {
  #view = $("#graph");
  #canvas = $("#graph canvas");
  #context = this.#canvas.getContext("2d");
  #rows = [];
  #width = 0;
  #isMarked = null;
  root = null;
  zoomed = null;
  selected = null;

  /** `listener` has `select(box)`, `zoom()` and `tooltip(box)`. */
  constructor(listener) {
    this.listener = listener;
    new ResizeObserver(() => this.root && this.#layOut()).observe(this.#view);
    this.#view.addEventListener("scroll", () => this.draw());
    this.#view.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", () => ($("#tooltip").hidden = true));
    this.#canvas.addEventListener("click", (event) => {
      const box = this.#boxAt(event);
      if (box) this.zoom(box);
      $("#tooltip").hidden = true;
    });
  }

  /** The zoom is kept where the new graph has the same path. */
  show(root, keepsZoom) {
    this.zoomed = keepsZoom && this.zoomed ? root.follow(this.zoomed) : root;
    this.root = root;
    this.selected = null;
    $("#empty").hidden = root.size > 0;
    this.#layOut();
    this.listener.zoom();
  }

  zoom(box) {
    this.zoomed = box;
    this.#layOut();
    this.#select(box);
    this.listener.zoom();
  }

  /** Dims all but the functions that pass the test, and scrolls to the widest of those. */
  mark(isMarked) {
    this.#isMarked = isMarked;
    const marked = isMarked ? this.#rows.flat().filter((it) => isMarked(it.box.function)) : [];
    if (marked.length) this.#reveal(marked.reduce((a, b) => (b.width > a.width ? b : a)).box);
    this.draw();
  }

  #layOut() {
    this.#width = $("#graph-extent").clientWidth;
    const scale = this.#width / this.zoomed.size;
    const rows = [];
    for (let box = this.zoomed; box?.size; box = box.parent) {
      rows[box.depth] = [{ box, left: 0, width: this.#width }];
    }
    // Depth first, so that a box's samples are still in the CPU's cache for its children.
    const pending = rows.slice(-1).flat();
    while (pending.length) {
      const placed = pending.pop();
      if (placed.box !== this.zoomed) (rows[placed.box.depth] ??= []).push(placed);
      const children = [];
      let { left } = placed;
      for (const box of placed.box.children) {
        const width = box.size * scale;
        if (width < NARROWEST) break;
        children.push({ box, left, width });
        left += width;
      }
      pending.push(...children.reverse());
    }
    this.#rows = rows;
    $("#graph-extent").style.height = `${Math.max(rows.length * ROW, this.#view.clientHeight)}px`;
    this.draw();
  }

  draw() {
    const [context, height, top] = [this.#context, this.#view.clientHeight, this.#view.scrollTop];
    const size = { width: this.#width, height };
    for (const [side, length] of Object.entries(size)) {
      this.#canvas[side] = Math.round(length * devicePixelRatio);
      this.#canvas.style[side] = `${length}px`;
    }
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(document.documentElement);
    const known = {};
    const theme = (name) => (known[name] ??= style.getPropertyValue(`--${name}`));
    context.font = `11.5px ${theme("mono")}`;
    context.textBaseline = "middle";
    for (const row of this.#rows.slice(Math.floor(top / ROW), Math.ceil((top + height) / ROW))) {
      for (const placed of row) this.#drawBox(placed, placed.box.depth * ROW - top, theme);
    }
  }

  #drawBox({ box, left, width }, top, theme) {
    const context = this.#context;
    const isDimmed = this.#isMarked ? !this.#isMarked(box.function) : box.depth < this.zoomed.depth;
    const [color, strength] = colorOf(box);
    const inner = width > 3 ? width - 1 : width;
    context.globalAlpha = isDimmed ? 0.25 : strength;
    context.fillStyle = theme(color);
    if (width < NARROWEST_WITH_TEXT) {
      context.fillRect(left, top, inner, ROW - 1);
    } else {
      context.beginPath();
      context.roundRect(left, top, inner, ROW - 1, 2);
      context.fill();
      context.globalAlpha = isDimmed ? 0.6 : 1;
      const label = this.#fitted(box.function?.name ?? "all", inner - 2 * PADDING);
      context.fillStyle = theme("frame-text");
      context.fillText(label, left + PADDING, top + ROW / 2);
    }
    if (box === this.selected) {
      Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: theme("text") });
      context.strokeRect(left + 1, top + 1, Math.max(inner - 2, 1), ROW - 3);
    }
  }

  /** Where a module's name leaves no room for the function's, the function's is kept. */
  #fitted(name, room) {
    const measure = (text) => this.#context.measureText(text).width;
    if (measure(name) <= room) return name;
    let text = name.replace(/^\w+:(?!:)|^(?:[A-Z]\w*\.)+/, "");
    const spare = Math.floor((room - measure(text)) / measure("m")) - 2;
    const separator = name.length - text.length - 1;
    if (spare > 3) return `${name.slice(0, spare)}…${name.slice(separator)}`;
    if (measure(text) <= room) return text;
    do {
      const fitting = Math.floor((text.length * room) / measure(`${text}…`));
      text = text.slice(0, Math.min(fitting, text.length - 1));
    } while (text && measure(`${text}…`) > room);
    return `${text}…`;
  }

  #boxAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#view.scrollTop) / ROW)];
    return row?.find(({ left, width }) => left <= offsetX && offsetX < left + width)?.box;
  }

  #hover(event) {
    const [box, tooltip] = [this.#boxAt(event), $("#tooltip")];
    this.#canvas.style.cursor = box ? "pointer" : "";
    tooltip.hidden = !box;
    if (!box) return;
    if (tooltip.box !== box) tooltip.replaceChildren(...this.listener.tooltip(box));
    tooltip.box = box;
    tooltip.style.left = "0";
    const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
    Object.assign(tooltip.style, { left: `${left}px`, top: `${event.clientY + 16}px` });
  }

  #press(event) {
    const box = this.selected ?? this.zoomed;
    const row = (this.#rows[box.depth] ?? []).map((placed) => placed.box);
    const below = this.#rows[box.depth + 1]?.find((placed) => placed.box.parent === box);
    const moves = {
      ArrowUp: box.parent,
      ArrowDown: below?.box,
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
    };
    if (event.key === "Enter") this.zoom(box);
    else if (event.key in moves) this.#select(moves[event.key] ?? box);
    else return;
    event.preventDefault();
  }

  #select(box) {
    this.selected = box;
    this.#reveal(box);
    this.listener.select(box);
    this.draw();
  }

  #reveal({ depth }) {
    const view = this.#view;
    const lowest = (depth + 3) * ROW - view.clientHeight;
    view.scrollTop = Math.min(Math.max(view.scrollTop, lowest), (depth - 1) * ROW);
  }
}

/** The name of a colour, and how strongly to apply it. */
function colorOf(box) {
  if (!isComparison) {
    // Neighbours differ a little, so that they can be told apart.
    return box.function ? [box.function.language, 1 - (box.function.id % 5) * 0.05] : ["marker", 1];
  }
  const judged = verdict(box);
  if (!isSignificant(judged)) return ["marker", 0.8];
  const { old, now, change } = rates(box);
  return [judged, Math.min(1, 0.3 + (1.4 * Math.abs(change)) / Math.max(old, now))];
}
