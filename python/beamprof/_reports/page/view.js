// What follows from the state: the samples that pass its filters, and what is chosen among them.

const NO_LABEL = "(none)";

// What each filter but the time compares its value with.
const FILTERED_BY = {
  activity: (sample) => sample.activity,
  group: (sample) => sample.group.name,
  process: (sample) => sample.process?.name,
  application: (sample) => sample.labels.application ?? NO_LABEL,
  supervisor: (sample) => sample.labels.supervisor ?? NO_LABEL,
  waitingFor: (sample) => sample.labels.waitingFor ?? NO_LABEL,
};

/** A test for samples, by the state's filters other than the time and those in `ignored`. */
function filterTest(ignored = []) {
  const chosen = state;
  const keys = Object.keys(FILTERED_BY).filter((key) => chosen[key] && !ignored.includes(key));
  return (sample) => keys.every((key) => FILTERED_BY[key](sample) === chosen[key]);
}

const filterValues = (ignored) => FILTERS.map((key) => (ignored.includes(key) ? "" : state[key]));

const samplesAt = onChange((time) => (spanFrom(time) ? samplesIn(spanFrom(time)) : allSamples));

/** Gives a function for one panel's samples. A panel is not narrowed by the choice made in it. */
function samplesForPanel() {
  const filter = onChange((ignored) =>
    samplesAt(state.time).filter(filterTest(ignored.split(" "))),
  );
  return (...ignored) => filter(ignored.join(" "), ...filterValues(ignored));
}

const shownSamples = samplesForPanel();
const tallyOf = onChange(Tally.of);
const rowsOf = onChange(functionRows);

const treeOf = onChange((samples, isInverted, isFolded, hasOldWidths) =>
  Box.root(samples, { isInverted, hasOldWidths, stacks: isFolded ? "erlang" : "whole" }),
);

/** A flag for each function, or null if nothing is sought. */
const functionsWith = onChange((text) =>
  text ? functions.map(({ name }) => name.toLowerCase().includes(text)) : null,
);

// These two start the other way round in some comparisons.
const foldsNative = () => Boolean(state.folded) === data.native;
const listsNative = () => (state.list ? state.list === "native" : isComparison && data.native);

// Each direction of the graph has its own zoom and frame, and a search its own function. So
// turning the graph back or ending the search restores what was there.
const zoomKey = () => (state.inverted ? "invertedZoom" : "zoom");
const frameKey = () => (state.inverted ? "invertedFrame" : "frame");
const functionKey = () => (state.search.trim() ? "match" : "function");

/** Part of a change of the state that puts something else into the details. */
const NO_DETAILS = cleared(["event", "frame", "invertedFrame"]);

function currentView() {
  const samples = shownSamples();
  const found = functionsWith(state.search.trim().toLowerCase());
  const rows = rowsOf(samples);
  const root = treeOf(samples, !!state.inverted, foldsNative(), isComparison && !!state.oldWidths);
  // After a "~" comes the number of children that are left out, so that the narrow ones have room.
  const [path, skipped] = state[zoomKey()].split("~");
  const zoomed = root.follow(path);
  const frame = root.follow(state[frameKey()]);
  return {
    samples,
    all: tallyOf(samples),
    rows,
    found,
    listed: sortedRows(rows, found, listsNative(), state.sort, state.reversed),
    function: rows.find((row) => row.function.name === state[functionKey()])?.function ?? null,
    root,
    zoomed,
    skipped: zoomed.path === path && zoomed.children[skipped] ? Math.floor(skipped) || 0 : 0,
    frame: frame === root ? null : frame,
    event: timeline?.events.find((it) => it.key === state.event) ?? null,
  };
}
