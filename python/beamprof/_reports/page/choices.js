// Lists whose rows can be chosen with the mouse or the keyboard, and whose text can be selected.

const TABLE_ROWS = 200;

// The step that the first click of a double click took.
let clicked = null;

/** A double click selects the name and chooses nothing, and nor does a drag over the text. */
function clickRow(event, row, change) {
  if (event.detail === 2 && clicked?.step === lastStep) {
    const { list, key } = clicked;
    takeBack();
    const again = [...list.querySelectorAll("[data-key]")].find((it) => it.dataset.key === key);
    if (again) getSelection().selectAllChildren(again.querySelector(".code") ?? again);
  } else if (event.detail < 2) {
    clicked = null;
    const selection = getSelection();
    if (event.detail && !selection.isCollapsed && selection.containsNode(row, true)) return;
    const [list, before] = [row.closest("[data-list]"), lastStep];
    choose(change());
    if (lastStep !== before) {
      clicked = { list, key: row.querySelector("[data-key]").dataset.key, step: lastStep };
    }
  }
}

/** `cells` gets the cell with the label, and gives all cells. `change` gives that of the state. */
function choiceRow({ key, label, title, isChosen, change, cells }) {
  // The text of a real button cannot be selected.
  const name = Object.assign(element("span", "name", ...label), { role: "button" });
  name.dataset.key = key;
  name.setAttribute("aria-pressed", isChosen);
  const cell = Object.assign(element("td", "", name), { title });
  const row = element("tr", isChosen ? "choice chosen" : "choice", ...cells(cell));
  row.addEventListener("click", (event) => clickRow(event, row, change));
  name.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    name.click();
  });
  return row;
}

/** Tab stops once in a list, and arrows do the rest. */
function fillList(list, items) {
  list.dataset.list = "";
  list.replaceChildren(...items);
  const stops = [...list.querySelectorAll("[data-key]")];
  const stopAt = (stop) => stops.forEach((it) => (it.tabIndex = it === stop ? 0 : -1));
  stopAt(list.querySelector("[aria-pressed='true']") ?? stops[0]);
  list.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  };
  for (const stop of stops) stop.addEventListener("focus", () => stopAt(stop));
}

const withNote = (name, note) => (note ? [name, " ", element("small", "", note)] : [name]);

/** What stands below a table of `count` rows. */
const tableNote = (count, ifEmpty) =>
  count > TABLE_ROWS
    ? `and ${whole(count - TABLE_ROWS)} more: search to find them`
    : count
      ? ""
      : ifEmpty;
