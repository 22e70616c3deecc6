// The split by activity, or in a wall-clock profile by status.

const ACTIVITIES = {
  erlang: ["#e0705f", "Erlang, Elixir or Gleam code"],
  bif: ["#e6a23c", "built-in functions"],
  nif: ["#a07be0", "native libraries"],
  gc: ["#4fae74", "garbage collection"],
  literals: ["#d16fb0", "scans for replaced terms"],
  port: ["#3fa9b8", "sockets and drivers"],
  scheduler: ["#5b8def", "switching, timers, polling"],
  busy_wait: ["#9aa3b2", "idle spinning, not work"],
  other: ["#b08968", "other threads"],
  running: ["#e0705f", "on a scheduler"],
  runnable: ["#e6a23c", "in a run queue"],
  waiting: ["#5b8def", "in a receive"],
  garbage_collecting: ["#4fae74", ""],
};

const activityOrder = tallyBy(allSamples, (sample) => sample.activity).map(([name]) => name);
const activityStyle = (name) =>
  Object.hasOwn(ACTIVITIES, name) ? ACTIVITIES[name] : ["#9aa3b2", ""];

const samplesOfActivities = samplesForPanel();

const showActivities = onChange((samples, chosen) => {
  const [found, all] = [new Map(tallyBy(samples, FILTERED_BY.activity)), Tally.of(samples)];
  $("#activities h2").replaceChildren(
    data.words.activity_heading,
    element("small", "", isComparison ? `Change, ${data.comparison.symbol}` : ""),
  );
  // Always the same rows, or the table below would move from under the pointer.
  const rows = activityOrder.map((name) => {
    const [color, meaning] = activityStyle(name);
    const tally = tallyOfNamed("activity", name, found.get(name) ?? new Tally());
    return choiceRow({
      key: name,
      label: [swatch(color), ...withNote(name, meaning)],
      title: meaning,
      isChosen: name === chosen,
      change: () => toggled("activity", name),
      cells: (label) => [label, figureCell(tally, all)],
    });
  });
  fillList($("#activities tbody"), rows);
});
