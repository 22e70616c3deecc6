// Draws the page from the state, and lets the controls outside the panels' lists change it.

const graph = new Graph();
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (state.theme ? state.theme === "dark" : darkScheme.matches);

const TOGGLES = [
  ["#invert", "inverted", () => Boolean(state.inverted)],
  ["#fold", "folded", foldsNative],
  ["#old-widths", "oldWidths", () => Boolean(state.oldWidths)],
];
const INPUTS = [
  ["#search", "search", { match: "" }],
  ["#find", "find", {}],
];

function showControls({ root, zoomed, skipped }) {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  $("#theme").textContent = isDark() ? "Light" : "Dark";
  $("#reset").disabled = zoomed === root && !skipped;
  for (const [selector, , isOn] of TOGGLES) $(selector).setAttribute("aria-pressed", isOn());
  for (const [selector, key] of INPUTS) {
    if ($(selector).value !== state[key]) $(selector).value = state[key];
  }
}

/** In a small window, what a choice changes can be out of sight. */
const revealChoice = onChange((called, event) => {
  if (called) $("#flame").scrollIntoView({ block: "nearest" });
  if (called || event) $("#details").scrollIntoView({ block: "nearest" });
});

function draw() {
  const view = currentView();
  hideTooltip();
  keepingFocus(() => {
    showControls(view);
    showFilters(view.all);
    if (timeline) showTimeline(view);
    showActivities(samplesOfActivities("activity"), state.activity);
    showProcesses();
    showFunctions(view.listed, view.all, view.function, view.found);
    showMatches(view.samples, view.all, view.found);
    showDetails(view);
    graph.show(view);
  });
  revealChoice(view.function, view.event);
}

const resetZoom = () => choose(cleared([zoomKey(), frameKey()]));

/** Undoes one thing, and in a text field what was typed there. */
function stepBack() {
  const typed = INPUTS.find(([selector]) => $(selector) === document.activeElement)?.[1];
  if (typed && !state[typed]) return $("#graph").focus();
  const layers = [
    ["event"],
    [zoomKey(), frameKey()],
    ["search", "match"],
    ["function"],
    ["find"],
    FILTERS,
  ];
  const isSet = (keys) => (typed ? keys.includes(typed) : keys.some((key) => state[key]));
  choose(cleared(layers.find(isSet) ?? []));
}

const KEYS = new Map([
  ["Escape", stepBack],
  ["/", () => $("#search").select()],
  ["p", () => $("#find").select()],
  ["i", () => $("#invert").click()],
  ["n", () => $("#fold").click()],
  ["?", () => $("#help").showModal()],
]);

const CLICKS = {
  "#reset": resetZoom,
  "#list-erlang": () => choose({ list: "erlang", search: "", match: "" }),
  "#list-native": () => choose({ list: "native", search: "", match: "" }),
  "#theme": () => choose({ theme: isDark() ? "light" : "dark" }),
  "#show-help": KEYS.get("?"),
  "#show-facts": () => $("#facts").showModal(),
  "#alert": () => $("#facts").showModal(),
};

for (const [selector, press] of Object.entries(CLICKS))
  $(selector).addEventListener("click", press);
for (const [selector, key] of TOGGLES) {
  $(selector).addEventListener("click", () => choose(toggled(key)));
}
for (const [selector, key, besides] of INPUTS) {
  $(selector).addEventListener("input", ({ target: { value } }) =>
    choose({ [key]: value, ...besides }, value && key),
  );
}
document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && event.key !== "Escape";
  const isForTheBrowser = event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]");
  if (isTyping || isForTheBrowser || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
document.addEventListener("scroll", hideTooltip, { capture: true });
darkScheme.addEventListener("change", draw);
new ResizeObserver(draw).observe($("#lanes"));

for (const selector of ["#old-widths", "#help-diff", "#unit"]) $(selector).hidden = !isComparison;
if (isComparison) $("#unit").textContent = `in ${data.comparison.symbol}`;
showHeader();
showFindings();
showLegend();
showFacts();
draw();
// An address can choose a row that is far down its table.
for (const row of document.querySelectorAll(".scroll .chosen")) {
  const view = row.closest(".scroll");
  const below = row.getBoundingClientRect().bottom - view.getBoundingClientRect().bottom;
  if (below > 0) view.scrollTop += below + view.clientHeight / 2;
}
