// Numbers and elements. Text only ever enters the page as text nodes.

const $ = (selector) => document.querySelector(selector);

const withDecimals = (digits) =>
  new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })
    .format;
const whole = withDecimals(0);
const tenths = withDecimals(1);
const signed = (value) => (value < 0 ? "−" : "+") + tenths(Math.abs(value));
const percent = (part, all) =>
  part && part < all / 2000 ? "<0.1%" : `${tenths(all ? (100 * part) / all : 0)}%`;
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const duration = (seconds) =>
  seconds < 1 ? `${whole(Math.round(1000 * seconds))} ms` : `${tenths(seconds)} s`;
const byteSize = (bytes) => {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return power ? `${tenths(bytes / 1000 ** power)} ${" kMGT"[power]}B` : `${whole(bytes)} B`;
};
// By the unit of a profile's values.
const AMOUNTS = { nanoseconds: (amount) => duration(amount / 1e9), bytes: byteSize };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

function swatch(color) {
  const made = element("span", "swatch");
  made.style.background = color;
  return made;
}

/** A percentage, on a bar of that length. */
function shareCell(part, all) {
  const cell = element("td", "number", element("span", "share", percent(part, all)));
  cell.style.setProperty("--share", `${all ? (100 * part) / all : 0}%`);
  cell.title = plural(part, "sample");
  return cell;
}

/** Where room is short, the file's name gives way and the line's number stays. */
function placeText(place) {
  const [, file, line] = place.match(/^(.*?)(:\d+)?$/);
  const made = element("span", "place", element("span", "", file), line ?? "");
  return Object.assign(made, { title: place });
}

/** A row that can be chosen. `cells` gets the cell that holds its button, and gives all cells. */
function choiceRow({ key, label, title, isChosen, choose, cells }) {
  const button = element("button", "", ...label);
  button.dataset.key = key;
  button.setAttribute("aria-pressed", isChosen);
  const cell = Object.assign(element("td", "", button), { title });
  const row = element("tr", isChosen ? "choice chosen" : "choice", ...cells(cell));
  row.addEventListener("click", choose);
  return row;
}

/** Replaces a table's rows and keeps the focus. Tab stops once in it, and arrows do the rest. */
function fillTable(body, rows) {
  const focused = body.contains(document.activeElement) && document.activeElement.dataset.key;
  body.replaceChildren(...rows);
  const buttons = [...body.querySelectorAll("button")];
  const again = buttons.find((button) => button.dataset.key === focused);
  const stop = again ?? body.querySelector(".chosen button") ?? buttons[0];
  for (const button of buttons) button.tabIndex = button === stop ? 0 : -1;
  again?.focus({ preventScroll: true });
  body.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const next = step && buttons[buttons.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
}
