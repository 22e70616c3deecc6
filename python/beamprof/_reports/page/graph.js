// The flame graph. The canvas is only as large as the window on it, however deep the stacks are.

const ROW = 19;
const NARROWEST_WITH_TEXT = 34;
const NARROWEST_MARK = 3;
const PADDING = 4;

/** A flag for each function, or null. */
const markedFunctions = onChange((chosen, found) =>
  chosen ? functions.map((it) => it === chosen) : found,
);

class Graph {
  #window = $("#graph");
  #canvas = $("#graph canvas");
  #context = this.#canvas.getContext("2d");
  #scrolling = new Scrolling(this.#window);
  #layOut = onChange(layOut);
  #markedParts = onChange((rows, isMarked) => isMarked && markedParts(rows, isMarked));
  #tooltipFor = onChange((placed) => tooltipFor(placed, this.#view.all));
  #view = null;
  #rows = [];
  #marks = null;

  constructor() {
    new ResizeObserver(() => this.show(this.#view)).observe(this.#window);
    this.#window.addEventListener("scroll", () => this.#paint());
    this.#window.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    this.#canvas.addEventListener("click", (event) => this.#zoomTo(this.#placeAt(event)));
  }

  show(view) {
    const { samples, root, zoomed, skipped, frame } = view;
    const before = this.#view;
    this.#view = view;
    this.#rows = this.#layOut(zoomed, skipped, $("#graph-extent").clientWidth);
    this.#marks = this.#markedParts(this.#rows, markedFunctions(view.function, view.found));
    $("#empty").hidden = root.size > 0;
    const variant = JSON.stringify([root.view, state.search, view.function?.id]);
    const isNew = this.#scrolling.show([samples], variant, () => {
      const height = Math.max(this.#rows.length * ROW, this.#window.clientHeight);
      $("#graph-extent").style.height = `${height}px`;
    });
    const isSameGraph = root === before?.root;
    if (isNew || (isSameGraph && zoomed !== before.zoomed)) this.#reveal(zoomed.depth);
    if (isNew && this.#marks?.size) this.#revealWidestMark();
    if (isSameGraph && frame && frame !== before.frame) this.#reveal(frame.depth);
    this.#paint();
  }

  #reveal(depth) {
    const lowest = (depth + 3) * ROW - this.#window.clientHeight;
    this.#window.scrollTop = Math.min(Math.max(this.#window.scrollTop, lowest), (depth - 1) * ROW);
  }

  #revealWidestMark() {
    const widthOf = ([placed, part]) => placed.width * part;
    const [widest] = [...this.#marks].reduce((a, b) => (widthOf(b) > widthOf(a) ? b : a));
    this.#reveal(depthOf(widest));
  }

  #paint() {
    // Firefox scrolls by parts of a pixel, which would blur the rows.
    const [height, top] = [this.#window.clientHeight, Math.round(this.#window.scrollTop)];
    const context = blankCanvas(this.#canvas, $("#graph-extent").clientWidth, height);
    const theme = currentTheme();
    Object.assign(context, { font: `11.5px ${theme("mono")}`, textBaseline: "middle" });
    const places = this.#rows.slice(Math.floor(top / ROW), Math.ceil((top + height) / ROW)).flat();
    const topOf = (placed) => depthOf(placed) * ROW - top;
    for (const placed of places) this.#paintBox(placed, topOf(placed), theme);
    Object.assign(context, { globalAlpha: 1, fillStyle: theme("match") });
    for (const [placed, part] of this.#marks ?? []) {
      // A box's own samples are at its right, after its children.
      const width = Math.max(part * placed.width - 1, NARROWEST_MARK);
      const left = Math.max(placed.left + placed.width - 1 - width, 0);
      context.fillRect(left, topOf(placed), width, ROW - 1);
      // Along the upper edge, also those that are scrolled out of sight.
      context.fillRect(left, 0, width, NARROWEST_MARK);
    }
    for (const placed of places) this.#paintLabel(placed, topOf(placed), theme);
  }

  #isDimmed(placed) {
    return this.#marks ? !this.#marks.has(placed) : depthOf(placed) < this.#view.zoomed.depth;
  }

  #paintBox(placed, top, theme) {
    const [context, { box, narrow, left, width }] = [this.#context, placed];
    const [color, strength] = narrow ? ["marker", 1] : colorOf(box);
    const inner = width > 3 ? width - 1 : width;
    context.globalAlpha = this.#marks || this.#isDimmed(placed) ? 0.25 : strength;
    context.fillStyle = theme(color);
    context.beginPath();
    context.roundRect(left, top, inner, ROW - 1, width < NARROWEST_WITH_TEXT ? 0 : 2);
    context.fill();
  }

  #paintLabel(placed, top, theme) {
    const [context, { box, narrow, left, width }] = [this.#context, placed];
    if (width >= NARROWEST_WITH_TEXT) {
      const name = narrow ? plural(narrow.length, "narrow frame") : (box.function?.name ?? "all");
      context.globalAlpha = this.#isDimmed(placed) ? 0.6 : 1;
      context.fillStyle = theme("frame-text");
      context.fillText(this.#fitted(name, width - 1 - 2 * PADDING), left + PADDING, top + ROW / 2);
    }
    if (box === this.#view.frame && !narrow) {
      Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: theme("text") });
      context.strokeRect(left + 1, top + 1, Math.max(width - 3, 1), ROW - 3);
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

  #placeAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#window.scrollTop) / ROW)];
    return row?.find(({ left, width }) => left <= offsetX && offsetX < left + width);
  }

  #hover(event) {
    const placed = this.#placeAt(event);
    this.#canvas.style.cursor = placed ? "pointer" : "";
    if (placed) showTooltip(event, this.#tooltipFor(placed));
    else hideTooltip();
  }

  #zoomTo(placed) {
    if (!placed) return;
    const { box, narrow } = placed;
    const skipped = narrow ? box.children.length - narrow.length : 0;
    const zoom = skipped ? `${box.path}~${skipped}` : box.path;
    choose({ [zoomKey()]: zoom, [frameKey()]: box.path, event: "" });
  }

  #press(event) {
    const box = this.#view.frame ?? this.#view.zoomed;
    const boxesAt = (depth) => (this.#rows[depth] ?? []).flatMap((it) => (it.narrow ? [] : it.box));
    const row = boxesAt(box.depth);
    const moves = {
      ArrowUp: box.parent,
      ArrowDown: boxesAt(box.depth + 1).find((it) => it.parent === box),
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
    };
    if (event.key === "Enter") this.#zoomTo({ box });
    else if (event.altKey || !(event.key in moves)) return;
    else choose({ [frameKey()]: (moves[event.key] ?? box).path, event: "" }, "frame");
    event.preventDefault();
  }
}

const depthOf = ({ box, narrow }) => box.depth + (narrow ? 1 : 0);

/** The name of a colour, and how strongly to apply it. */
function colorOf(box) {
  if (!isComparison) {
    // Neighbours differ a little, so that they can be told apart.
    return box.function ? [box.function.language, 1 - (box.function.id % 5) * 0.05] : ["marker", 1];
  }
  const judged = verdict(tallyOfNamed("total", box.function?.name, box));
  if (!isSignificant(judged)) return ["marker", 0.8];
  const { old, now, change } = rates(box);
  return [judged, Math.min(1, 0.3 + (1.4 * Math.abs(change)) / Math.max(old, now))];
}
