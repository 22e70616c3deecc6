// What the reader has chosen, and the controls that change it.

const state = {
  group: null,
  process: null,
  activity: null,
  isInverted: false,
  hidesNative: !data.native,
  hasOldWidths: false,
  listsNative: isComparison && data.native,
  hasErlang: true,
  search: "",
  function: null,
};
const everything = Tally.of(allSamples);
// The samples that pass the filters, their tally and their functions.
let shown = null;

const graph = new Graph({
  select(box) {
    if (box.function) showDetails(box.describe(), "this frame", shown.all);
    else showFunction();
  },
  zoom: () => ($("#reset").disabled = graph.zoomed === graph.root),
  tooltip: (box) => tooltipFor(box, shown.all),
});
const table = new FunctionTable((called) => {
  graph.selected = null;
  highlight({ function: called });
});

function filter(change) {
  Object.assign(state, change);
  const isOfProcess = ({ group, process }) =>
    (!state.group || group === state.group) && (!state.process || process === state.process);
  const isOfActivity = ({ activity }) => !state.activity || activity === state.activity;
  const ofProcess = allSamples.filter(isOfProcess);
  const samples = ofProcess.filter(isOfActivity);
  shown = { samples, all: Tally.of(samples), rows: functionRows(samples) };

  // Each of these two is narrowed by the other's choice, and not by its own.
  showActivities(ofProcess, state.activity, (activity) => filter({ activity }));
  showProcesses(allSamples.filter(isOfActivity), state, filter);
  showFilters();
  // No empty list for a filter that leaves only native code, and back again afterwards.
  const hasErlang = shown.rows.some((row) => row.function.isBeam);
  if (hasErlang !== state.hasErlang) Object.assign(state, { hasErlang, listsNative: !hasErlang });
  if (!shown.rows.some((row) => row.function === state.function)) state.function = null;
  arrange({}, !("group" in change));
}

function arrange(change, keepsZoom) {
  const { isInverted, hidesNative, hasOldWidths } = Object.assign(state, change);
  const view = { isInverted, hasOldWidths, stacks: hidesNative ? "erlang" : "whole" };
  graph.show(Box.root(shown.samples, view), keepsZoom);
  for (const [selector, key] of TOGGLES) $(selector).setAttribute("aria-pressed", state[key]);
  highlight({});
}

/** The search and the chosen function change no figure. */
function highlight(change) {
  Object.assign(state, change);
  const wanted = state.search.toLowerCase();
  const isFound = functions.map(({ name }) => name.toLowerCase().includes(wanted));
  const isInList = ({ isBeam, isNative }) => (state.listsNative ? isNative : isBeam);
  const isListed = (called) => (wanted ? isFound[called.id] : isInList(called));
  const rows = shown.rows.filter((row) => isListed(row.function));
  for (const [selector, isNative] of LISTS) {
    $(selector).setAttribute("aria-pressed", !wanted && isNative === state.listsNative);
  }
  table.show(rows, shown.all, state.function);
  if (state.function) graph.mark((called) => called === state.function);
  else graph.mark(wanted ? (called) => isFound[called?.id] : null);
  if (!graph.selected) showFunction();

  const hasMatch = ({ whole, erlang }) =>
    isFound[functionIds[erlang[0]]] || whole.some((frame) => isFound[functionIds[frame]]);
  const matched = wanted && figureInWords(Tally.of(shown.samples.filter(hasMatch)), shown.all);
  $("#matches").value = wanted && (rows.length ? matched : "No match");
}

/** Until the reader chooses one, it is the first in the table. */
function showFunction() {
  const called = state.function ?? table.first;
  const positionIn = (stack) => stack.findIndex((frame) => functionIds[frame] === called.id);
  const about = called && describe(called, shown.samples, stacksFor(called), positionIn);
  showDetails(about, "all calls", shown.all);
}

function showFilters() {
  const chips = [
    [state.group && `${state.group.name} ${state.group.which}`, { group: null, process: null }],
    [state.process?.name, { process: null }],
    [state.activity, { activity: null }],
  ].flatMap(([name, undo]) => {
    if (!name) return [];
    const chip = Object.assign(element("button", "", `× ${name}`), { title: "Remove this filter" });
    chip.addEventListener("click", () => filter(undo));
    return [chip];
  });
  $("#filters").replaceChildren(...chips);
  const part = `${whole(shown.all.count)} of ${plural(everything.count, "sample")}`;
  const samples = chips.length ? part : plural(everything.count, "sample");
  $("#showing").textContent = isComparison ? changeInWords(shown.all) : samples;
}

function showHeader() {
  const { seconds, samples } = data.recordings.at(-1);
  const parts = [data.words.title, duration(seconds)];
  if (data.mode === "cpu" && seconds) {
    parts.push(`${((samples * data.period) / 1e9 / seconds).toFixed(2)} cores on average`);
  }
  document.title = `${data.title} · beamprof`;
  $("#title").textContent = data.title;
  $("#headline").textContent = data.comparison?.conclusion ?? parts.join(" · ");

  const sum = (count) => data.recordings.reduce((all, recording) => all + count(recording), 0);
  const troubles = [
    [sum((it) => it.lost), "lost sample"],
    [sum((it) => it.failed), "incomplete stack"],
    [sum((it) => it.warnings.length), "warning"],
  ].filter(([count]) => count);
  $("#alert").textContent = troubles.map((trouble) => plural(...trouble)).join(", ");
  $("#alert").hidden = !troubles.length;
}

function showLegend() {
  const used = new Set(functions.map(({ language }) => language));
  const { noun } = data.words;
  const entries = isComparison
    ? Object.entries({ more: `More ${noun}`, less: `Less ${noun}`, marker: "No significant change" })
    : Object.entries(LANGUAGES).filter(([language]) => language !== "marker" && used.has(language));
  const items = entries.map(([color, name]) => element("li", "", swatch(`var(--${color})`), name));
  $("#legend").replaceChildren(...items);
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  $("#theme").textContent = isDark ? "Light" : "Dark";
  if (graph.root) graph.draw();
}

function stepBack() {
  if (graph.zoomed !== graph.root && document.activeElement !== $("#search")) {
    graph.zoom(graph.root);
  } else if (state.search || state.function) {
    $("#search").value = "";
    highlight({ search: "", function: null });
  } else if (document.activeElement === $("#search")) {
    $("#graph").focus();
  } else {
    filter({ group: null, process: null, activity: null });
  }
}

const TOGGLES = [
  ["#invert", "isInverted"],
  ["#fold", "hidesNative"],
  ["#old-widths", "hasOldWidths"],
];
const LISTS = [
  ["#list-erlang", false],
  ["#list-native", true],
];
const KEYS = new Map([
  ["Escape", stepBack],
  ["/", () => $("#search").select()],
  ["i", () => $("#invert").click()],
  ["n", () => $("#fold").click()],
  ["?", () => $("#help").showModal()],
]);

for (const [selector, key] of TOGGLES) {
  $(selector).addEventListener("click", () =>
    arrange({ [key]: !state[key] }, key !== "isInverted"),
  );
}
for (const [selector, listsNative] of LISTS) {
  $(selector).addEventListener("click", () => {
    [$("#search").value, graph.selected] = ["", null];
    highlight({ listsNative, search: "", function: null });
  });
}
$("#reset").addEventListener("click", () => {
  graph.zoom(graph.root);
  $("#graph").focus();
});
$("#search").addEventListener("input", ({ target }) => {
  graph.selected = null;
  highlight({ search: target.value.trim(), function: null });
});
$("#show-help").addEventListener("click", KEYS.get("?"));
$("#theme").addEventListener("click", () =>
  setTheme(document.documentElement.dataset.theme !== "dark"),
);
document.addEventListener("keydown", (event) => {
  const isTyping = event.target === $("#search") && event.key !== "Escape";
  const isForTheBrowser = event.ctrlKey || event.metaKey || event.altKey || $("#help").open;
  if (isTyping || isForTheBrowser || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.addEventListener("change", ({ matches }) => setTheme(matches));
setTheme(darkScheme.matches);
for (const selector of ["#old-widths", "#help-diff", "#unit"]) $(selector).hidden = !isComparison;
showHeader();
showLegend();
showHints();
showFacts();
filter({});
