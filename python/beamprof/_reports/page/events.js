// The timeline's marks, and the details of the event that is chosen.

const MARK_PIXELS = 14;
const EVENTS_NEARBY = 30;

// Where marks would overlap, the one whose kind comes first here stands for all.
const EVENT_KINDS = new Map([
  ["exit", ["✕", "Exit"]],
  ["deadlock", ["■", "Deadlock"]],
  ["stall", ["▼", "Stall"]],
  ["finding", ["◆", "Kept for a finding"]],
  ["start", ["▶", "Start"]],
  ["code_load", ["○", "Code load"]],
]);

const kindOf = ({ kind }) => EVENT_KINDS.get(kind) ?? ["○", kind];
const kindRank = ({ kind }) => [...EVENT_KINDS.keys(), kind].indexOf(kind);
const gravestFirst = (a, b) => kindRank(a) - kindRank(b) || b.end - b.start - (a.end - a.start);

/** Lists of the events that share a mark, in order of time. Each starts with its gravest. */
const eventClusters = onChange((from, to, width) => {
  const shown = timeline.events.filter((it) => overlap([it.start, it.end], [from, to]));
  const pixelOf = ({ start }) => (Math.max(start - from, 0) * width) / (to - from);
  const clusters = [];
  for (const event of shown.sort(gravestFirst)) {
    const near = clusters.find(([it]) => Math.abs(pixelOf(it) - pixelOf(event)) < MARK_PIXELS);
    if (near) near.push(event);
    else clusters.push([event]);
  }
  return clusters.sort(([a], [b]) => a.start - b.start);
});

const shownClusters = () => eventClusters(...axisSpan(), $("#lanes").clientWidth);

const showMarks = onChange((clusters, chosen) => {
  const marks = clusters.map((cluster) => {
    const [event] = cluster;
    const more = cluster.length > 1 ? `, and ${plural(cluster.length - 1, "more event")}` : "";
    const title = `${clock(event.start, SECOND)} ${event.text}${more}`;
    const isChosen = cluster.includes(chosen);
    const press = () => choose({ event: isChosen ? "" : event.key });
    const mark = button(event.key, kindOf(event)[0], press, title);
    mark.dataset.kind = event.kind;
    mark.setAttribute("aria-label", title);
    mark.setAttribute("aria-pressed", isChosen);
    placeOnAxis(mark, [event.start, event.start]);
    return mark;
  });
  fillList($("#marks"), marks);
});

/** A frame that calls itself is listed once. */
function stackTable(stack) {
  const starts = [...stack.keys()].filter((depth) => stack[depth] !== stack[depth - 1]);
  const rows = starts.map((depth, run) => {
    const { function: called, place } = frames[stack[depth]];
    const times = (starts[run + 1] ?? stack.length) - depth;
    const note = times > 1 ? `${place} × ${times}`.trim() : place;
    const cell = element("td", "", languageSwatch(called), ...withNote(code(called.name), note));
    return element("tr", "", cell);
  });
  const table = element("table", "stack", ...rows);
  return rows.length ? [element("h3", "", "Stack, innermost first"), table] : [];
}

/** The others that share its mark. */
function nearbyTable(chosen) {
  const cluster = shownClusters().find((it) => it.includes(chosen)) ?? [];
  if (cluster.length < 2) return [];
  const listed = cluster.slice(0, EVENTS_NEARBY);
  const rows = listed.map((event) =>
    choiceRow({
      key: event.key,
      label: [element("span", "", ...withNote(event.text, clock(event.start, SECOND)))],
      title: "",
      isChosen: event === chosen,
      change: () => ({ event: event.key }),
      cells: (label) => [label],
    }),
  );
  const body = element("tbody");
  fillList(body, rows);
  const hidden = cluster.length - listed.length;
  return [
    element("h3", "", `${plural(cluster.length, "event")} at this mark`),
    element("table", "", body),
    element("p", "muted", hidden ? `and ${whole(hidden)} more: zoom in to part them` : ""),
  ];
}

function eventDetails(event) {
  const [symbol, name] = kindOf(event);
  const time = spanAsText([event.start, event.end]);
  const lasts = event.end - event.start > 2;
  const narrow = button("narrow", "Show only its time", () => choose({ time }));
  return [
    element("div", "toolbar", element("h2", "", `${symbol} ${name}`), lasts ? narrow : null),
    element("p", "muted", [moment(event.start, 1), event.vm].filter(Boolean).join(" · ")),
    element("p", "", event.text),
    ...stackTable(data.stacks[event.stack]),
    ...nearbyTable(event),
  ];
}
