// Elements that several panels use. Text only ever enters the page as text nodes.

const $ = (selector) => document.querySelector(selector);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** The `key` finds it again when its panel has been drawn anew, to give it back the focus. */
function button(key, label, press, title = "") {
  const made = Object.assign(element("button", "", label), { title });
  made.dataset.key = key;
  made.addEventListener("click", press);
  return made;
}

function swatch(color) {
  const made = element("span", "swatch");
  made.style.background = color;
  return made;
}

/** A name is never cut short. Where it must wrap, it does so after a separator. */
function code(name) {
  const parts = name.split(/(?<=[:.])(?=[^:\d])/);
  return element("span", "code", ...parts.flatMap((it, n) => (n ? [element("wbr"), it] : [it])));
}

/** What stands in backticks is code. */
const prose = (text) =>
  text.split("`").map((part, n) => (n % 2 ? element("span", "code", part) : part));

/** A percentage, on a bar of that length. */
function shareCell(part, all) {
  const cell = element("td", "number", element("span", "share", percent(part, all)));
  cell.style.setProperty("--share", `${all ? (100 * part) / all : 0}%`);
  cell.title = plural(part, "sample");
  return cell;
}

const definitions = (pairs) =>
  element("dl", "", ...pairs.flatMap(([k, v]) => [element("dt", "", k), element("dd", "", v)]));

/** Where there is no room below the pointer, it goes above. */
function showTooltip({ clientX, clientY }, content) {
  const tooltip = Object.assign($("#tooltip"), { hidden: false });
  tooltip.replaceChildren(...content);
  tooltip.style.left = "0";
  const left = Math.max(0, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 20));
  const fits = clientY + 16 + tooltip.offsetHeight < innerHeight;
  const top = fits ? clientY + 16 : clientY - 8 - tooltip.offsetHeight;
  Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
}

const hideTooltip = () => ($("#tooltip").hidden = true);

/** Clears a canvas, and gives its context, which counts in the page's pixels. */
function blankCanvas(canvas, width, height) {
  for (const [side, length] of Object.entries({ width, height })) {
    canvas[side] = Math.round(length * devicePixelRatio);
    canvas.style[side] = `${length}px`;
  }
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Gives a function that looks up the style sheet's variables. */
function currentTheme() {
  const [style, known] = [getComputedStyle(document.documentElement), {}];
  return (name) => (known[name] ??= style.getPropertyValue(`--${name}`));
}

/**
 * New content starts at its top. While the `subject` stays, each `variant` of it comes back where
 * it was left, so that undoing a search restores the panel.
 */
class Scrolling {
  #offsets = new Map();
  #subject = [];
  #variant = null;

  constructor(view) {
    this.view = view;
  }

  /** Calls `fill`, and tells whether its content is new. */
  show(subject, variant, fill) {
    this.#offsets.set(this.#variant, this.view.scrollTop);
    if (!areSame(subject, this.#subject)) this.#offsets.clear();
    [this.#subject, this.#variant] = [subject, variant];
    fill();
    this.view.scrollTop = this.#offsets.get(variant) ?? 0;
    return !this.#offsets.has(variant);
  }
}

/** If `draw` removes or disables what has the focus, the nearest thing in its panel gets it. */
function keepingFocus(draw) {
  const focused = document.activeElement;
  const [list, panel] = [focused.closest("[data-list]"), focused.closest(".panel")];
  draw();
  if (!panel || (focused.isConnected && !focused.disabled && !focused.hidden)) return;
  const keyed = [...(list ?? panel).querySelectorAll("[data-key]")];
  const again = keyed.find((it) => it.dataset.key === focused.dataset.key);
  const stop = list && keyed.find((it) => it.tabIndex === 0);
  (again ?? stop ?? panel.querySelector("[tabindex='0']"))?.focus({ preventScroll: true });
}
