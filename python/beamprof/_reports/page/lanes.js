// The timeline's charts. A lane has a `caption`, can `paint` itself, and gives its `readingsAt` a time.

const NARROWEST_BAR = 3;
const LINES_IN_A_LANE = 6;
const LINE_COLORS = ["#5b8def", "#e6a23c", "#4fae74", "#a07be0", "#e0705f", "#3fa9b8"];

const ROUND_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((it) => it * unit)),
  ...[1, 2, 3, 6, 12].map((it) => it * HOUR),
];

/** The shortest round length of time that is at least `least`. */
const roundStep = (least) => ROUND_STEPS.find((it) => it >= least) ?? Math.ceil(least / DAY) * DAY;

/** The last time up to `time` that is a multiple of `step` on the reader's clock. */
const roundDown = (time, step) => time - ((time + zoneOffset(time)) % step);

// By mode: a caption, and the words for so much of the profile's unit in a second.
const LOADS = {
  cpu: ["CPU", (amount) => `${rounded(amount / 1e9)} cores`],
  wall: ["Processes", (amount) => rounded(amount / 1e9)],
  growth: ["Growth", (amount) => `${byteSize(amount)}/s`],
};

// By a gauge's unit. Times come as rates.
const READINGS = new Map([
  ["bytes", byteSize],
  ["percent", (value) => `${whole(value)}%`],
  ["nanoseconds", (value) => `${rounded(value / 1e6)} ms/s`],
]);

const reading = (color, name, value) =>
  element("p", "reading", swatch(color), element("span", "", name), element("b", "", value));

/** A bar holds several samples of a busy thread, or it would show only chance. */
function barLength([from, to], width) {
  const period = data.unit === "nanoseconds" ? data.period / 1e6 : 0;
  return roundStep(Math.max((NARROWEST_BAR * (to - from)) / width, 8 * period));
}

/** Each has its span, and for each activity the amount in a second of recording. */
function barsOf(axis, step, isKept) {
  const first = roundDown(axis[0], step);
  const bars = Array.from({ length: Math.ceil((axis[1] - first) / step) }, (_, place) => ({
    span: clamped([first + place * step, first + (place + 1) * step], axis),
    amounts: activityOrder.map(() => 0),
  }));
  const layers = allSamples.map((it) => (isKept(it) ? activityOrder.indexOf(it.activity) : -1));
  eachMoment(axis, (time, sample, weight) => {
    const bar = bars[Math.floor((time - first) / step)];
    if (bar && layers[sample] >= 0) bar.amounts[layers[sample]] += weight;
  });
  for (const bar of bars) {
    // One sample in a sliver at the edge would set the scale.
    const seconds = Math.max(recordedIn(bar.span), step / 2) / SECOND;
    bar.amounts = bar.amounts.map((count) => (count * data.period) / seconds);
  }
  return bars;
}

function samplesLane(axis, width, isKept) {
  const step = barLength(axis, width);
  const bars = barsOf(axis, step, isKept);
  const peak = Math.max(...bars.map(({ amounts }) => amounts.reduce((a, b) => a + b, 0)));
  const [title, inWords] = LOADS[data.mode];
  return {
    height: 54,
    caption: [title, `up to ${inWords(peak)}, in bars of ${duration(step / SECOND)}`],
    paint(context, xOf, height) {
      for (const { span, amounts } of bars) {
        const [left, right] = span.map((time) => Math.round(xOf(time)));
        let top = height;
        amounts.forEach((amount, layer) => {
          const length = amount && (amount / peak) * height;
          context.fillStyle = activityStyle(activityOrder[layer])[0];
          context.fillRect(left, (top -= length), right - left, length);
        });
      }
    },
    readingsAt(time) {
      const amounts = bars.find(({ span }) => time < span[1])?.amounts ?? [];
      return activityOrder.flatMap((name, layer) =>
        amounts[layer] ? reading(activityStyle(name)[0], name, inWords(amounts[layer])) : [],
      );
    },
  };
}

for (const { lines } of timeline?.lanes ?? []) for (const line of lines) accumulate(line.times);

/** The lines that go highest within the axis, with only their readings there. */
function highestLines(lines, [from, to]) {
  const cut = lines.map(({ name, times, values, interval }) => {
    const range = [firstFrom(times, from), firstFrom(times, to + 1)];
    const inside = values.slice(...range);
    const peak = inside.reduce((a, b) => Math.max(a, b), -Infinity);
    return { name, interval, times: times.slice(...range), values: inside, peak };
  });
  const present = cut.filter((it) => it.times.length);
  return present.sort((a, b) => b.peak - a.peak).slice(0, LINES_IN_A_LANE);
}

function gaugeLane({ title, unit, lines }, axis) {
  const shown = highestLines(lines, axis);
  const inWords = READINGS.get(unit) ?? whole;
  const [highest] = shown;
  const whose = highest && highest.name !== title ? ` (${highest.name})` : "";
  return {
    height: 22,
    caption: [title, highest ? `up to ${inWords(highest.peak)}${whose}` : "no readings"],
    paint(context, xOf, height) {
      const yOf = (value) => height - 1 - (value && (value / highest.peak) * (height - 2));
      Object.assign(context, { lineWidth: 1.5, lineCap: "round", lineJoin: "round" });
      for (const [place, { times, values, interval }] of [...shown.entries()].reverse()) {
        context.strokeStyle = LINE_COLORS[place];
        context.beginPath();
        times.forEach((time, at) => {
          const followsOthers = at > 0 && time - times[at - 1] <= 2.5 * interval;
          if (!followsOthers) context.moveTo(xOf(time) - 1, yOf(values[at]));
          context.lineTo(xOf(time), yOf(values[at]));
        });
        context.stroke();
      }
    },
    readingsAt: (time, pixel) =>
      shown.flatMap(({ name, times, values, interval }, place) => {
        // The highest under the pointer, or else the nearest.
        const near = Math.max(pixel, interval / 2);
        const found = values.slice(firstFrom(times, time - near), firstFrom(times, time + near));
        const value = found.reduce((a, b) => Math.max(a, b), -Infinity);
        return found.length ? reading(LINE_COLORS[place], name, inWords(value)) : [];
      }),
  };
}
