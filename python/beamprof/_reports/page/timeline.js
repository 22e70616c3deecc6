// The timeline: its axis, its lanes, and the choice of a time by dragging or with keys.

const FIRST_GAUGES = 3;
const TICK_PIXELS = 110;
const SHORTEST_DRAG = 4;

const axisSpan = () => spanFrom(state.axis) ?? timeline.whole;

/** Puts an element over a span of the axis. */
function placeOnAxis(made, span) {
  const [from, to] = axisSpan();
  const [start, end] = span.map((time) => Math.min(Math.max((time - from) / (to - from), 0), 1));
  Object.assign(made.style, { left: `${100 * start}%`, width: `${100 * (end - start)}%` });
  return made;
}

const showAxis = onChange((from, to, width) => {
  const step = roundStep((TICK_PIXELS * (to - from)) / width);
  const ticks = [];
  const last = to - ((TICK_PIXELS / 2) * (to - from)) / width;
  for (let time = roundDown(from, step) + step; time < last; time += step) {
    const isNewDay = step >= MINUTE && dateOf(time) !== dateOf(time - step);
    const label = isNewDay && step < DAY ? `${dateOf(time).slice(5)} ${clock(time, step)}` : null;
    const tick = element("span", "", label ?? (step < DAY ? clock(time, step) : dateOf(time)));
    ticks.push(placeOnAxis(tick, [time, to]));
  }
  $("#ticks").replaceChildren(...ticks);

  // One of a second shows on any axis. Of those that share a pixel, the longest will do.
  const pixel = (to - from) / width;
  const gaps = gapsIn([from, to]).filter(([start, end]) => end - start >= Math.min(pixel, SECOND));
  gaps.sort((a, b) => a[1] - a[0] - (b[1] - b[0]));
  const byPixel = new Map(gaps.map((gap) => [Math.floor(gap[0] / pixel), gap]));
  $("#gaps").replaceChildren(
    ...[...byPixel.values()].map((it) => placeOnAxis(element("span"), it)),
  );
});

function laneElement(lane, [from, to], width) {
  const canvas = element("canvas");
  const xOf = (time) => ((time - from) / (to - from)) * width;
  lane.paint(blankCanvas(canvas, width, lane.height), xOf, lane.height);
  const [title, range] = lane.caption;
  const made = element(
    "div",
    "lane",
    element("p", "", element("b", "", title), ` ${range}`),
    canvas,
  );
  made.addEventListener("mouseleave", hideTooltip);
  made.addEventListener("mousemove", (event) => {
    const time = timeAt(event);
    const [gap] = gapsIn([time, time + 1]);
    const pixel = (to - from) / width;
    const below = gap ? [`Not recorded: ${spanInWords(gap)}`] : lane.readingsAt(time, pixel);
    showTooltip(event, [
      element("p", "muted", moment(time, Math.min(10 * pixel, SECOND))),
      ...below,
    ]);
  });
  return made;
}

const showSamplesLane = onChange((from, to, width) => {
  const lane = samplesLane([from, to], width, filterTest());
  $("#load").replaceChildren(laneElement(lane, [from, to], width));
});

const showGaugeLanes = onChange((from, to, width, showsAll) => {
  const lanes = timeline.lanes.slice(0, showsAll ? undefined : FIRST_GAUGES);
  const made = lanes.map((it) => laneElement(gaugeLane(it, [from, to]), [from, to], width));
  $("#gauges").replaceChildren(...made);
  $("#all-gauges").hidden = timeline.lanes.length <= FIRST_GAUGES;
  $("#all-gauges").setAttribute("aria-pressed", Boolean(showsAll));
});

function showSelection(span) {
  $("#selection").hidden = !span;
  if (span) placeOnAxis($("#selection"), span);
}

const untimedSamples = timeline?.moments.untimed.reduce((a, b) => a + b, 0);

function timelineNote(chosen) {
  if (untimedSamples) return `${plural(untimedSamples, "sample")} without a time: not drawn`;
  if (!chosen) return "Drag to choose a time";
  return timeline.moments.areThinned ? "Estimated from thinned times" : "";
}

function showTimeline({ event }) {
  const [axis, chosen, width] = [axisSpan(), spanFrom(state.time), $("#lanes").clientWidth];
  $("#when").textContent = `${dateOf(axis[0])} ${spanInWords(axis)}, ${zoneOf(axis[0])}`;
  $("#timeline-note").textContent = timelineNote(chosen);
  $("#zoom-time").disabled = !chosen || areSame(chosen, axis);
  $("#whole-time").disabled = !state.axis;
  showAxis(...axis, width);
  showMarks(shownClusters(), event);
  showSamplesLane(...axis, width, ...filterValues(["time"]));
  showGaugeLanes(...axis, width, state.gauges);
  showSelection(chosen);
}

function timeAt({ clientX }) {
  const [{ left, width }, [from, to]] = [$("#lanes").getBoundingClientRect(), axisSpan()];
  return from + Math.min(Math.max((clientX - left) / width, 0), 1) * (to - from);
}

/** Its ends are as round as a pixel allows. */
function draggedSpan(press, event) {
  const [from, to] = axisSpan();
  const step = roundStep((to - from) / $("#lanes").clientWidth / 2);
  const ends = [press, event].map(timeAt).sort((a, b) => a - b);
  return ends.map((it) => (it > from && it < to ? roundDown(Math.round(it + step / 2), step) : it));
}

/** The tables follow when the drag ends. A click chooses all of the time again. */
function drag(press) {
  if (press.button) return;
  const lanes = $("#lanes");
  lanes.setPointerCapture(press.pointerId);
  lanes.onpointermove = (event) => {
    showSelection(draggedSpan(press, event));
    showTooltip(event, [spanInWords(draggedSpan(press, event))]);
  };
  lanes.onpointerup = lanes.onpointercancel = (event) => {
    lanes.onpointermove = lanes.onpointerup = lanes.onpointercancel = null;
    const span = draggedSpan(press, event);
    const isDrag = Math.abs(event.clientX - press.clientX) >= SHORTEST_DRAG && span[0] < span[1];
    if (event.type === "pointerup") choose({ time: isDrag ? spanAsText(span) : "" });
    showSelection(spanFrom(state.time));
    hideTooltip();
  };
}

/** Arrows move the chosen time, and with Shift only its end. */
function pressInTimeline(event) {
  if (event.key === "Enter") return $("#zoom-time").click();
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey) return;
  event.preventDefault();
  const [from, to] = axisSpan();
  const step = roundStep((to - from) / 40);
  const [start, end] =
    spanFrom(state.time) ?? (direction > 0 ? [from - step, from] : [to, to + step]);
  const moved = [event.shiftKey ? start : start + direction * step, end + direction * step];
  if (overlap(moved, [from, to])) choose({ time: spanAsText(clamped(moved, [from, to])) }, "time");
}

/** The change of state that shows a finding's time, with its event or the process kept for it. */
function aroundFinding(time) {
  const [from, to] = timeline.whole;
  const step = roundStep(Math.min((to - from) / 50, 5 * SECOND));
  const around = (before, after) => [Math.max(time - before * step, 0), time + after * step];
  const [event] = timeline.events
    .filter((it) => it.start === time || it.kind === "finding")
    .filter((it) => overlap([it.start, it.end], around(2, 4)))
    .sort(gravestFirst);
  return {
    time: spanAsText(around(2, 4)),
    axis: to - from > 200 * step ? spanAsText(around(60, 60)) : "",
    event: event?.key ?? "",
  };
}

if (timeline) {
  $("#timeline").hidden = false;
  $("#marks").hidden = !timeline.events.length;
  $("#lanes").addEventListener("pointerdown", drag);
  $("#lanes").addEventListener("keydown", pressInTimeline);
  $("#zoom-time").addEventListener("click", () => choose({ axis: state.time }));
  $("#whole-time").addEventListener("click", () => choose({ axis: "" }));
  $("#all-gauges").addEventListener("click", () => choose(toggled("gauges")));
}
