// When the samples were taken, and what the recording knows of time besides.

/** A column of a saved profile's times has the lowest byte of each number, then the second... */
function timeColumn(base64, count) {
  const [bytes, numbers] = [atob(base64), new Float64Array(count)];
  for (let start = 0, scale = 1; start < bytes.length; start += count, scale *= 256) {
    for (let at = 0; at < count; at++) numbers[at] += bytes.charCodeAt(start + at) * scale;
  }
  return numbers;
}

/** Adds up differences, in place. */
function accumulate(numbers, first = 0) {
  for (let at = 0, sum = first; at < numbers.length; at++) numbers[at] = sum += numbers[at];
  return numbers;
}

/** The place of the first of the sorted numbers that is at least `limit`. */
function firstFrom(numbers, limit) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** In order of time. A moment stands for `weights` of the samples at its place in `allSamples`. */
function readMoments({ count, first, gaps, rows, weights, sampleOfRow }) {
  let highest = 0;
  const sampleOf = (row) => {
    highest = Math.max(highest, (row ||= highest + 1));
    return sampleOfRow[row - 1];
  };
  const moments = {
    times: accumulate(timeColumn(gaps, count), first),
    samples: timeColumn(rows, count).map(sampleOf),
    weights: timeColumn(weights, count).map((more) => more + 1),
    untimed: Float64Array.from(allSamples, (sample) => sample.count),
    areThinned: weights !== "",
  };
  moments.samples.forEach((sample, at) => (moments.untimed[sample] -= moments.weights[at]));
  return moments;
}

const timeline = data.timeline && {
  ...data.timeline,
  // A VM's exit can be noted just after the recording's end.
  whole: [
    data.timeline.spans[0][0],
    Math.max(data.timeline.spans.at(-1)[1], (data.timeline.events.at(-1)?.start ?? 0) + 1),
  ],
  moments: readMoments(data.timeline.moments),
  events: data.timeline.events.map((event, id) => ({ ...event, key: `${id}` })),
};

const overlap = ([from, to], [start, end]) =>
  Math.max(0, Math.min(to, end) - Math.max(from, start));

/** For how long it was recording within a span. */
const recordedIn = (span) => timeline.spans.reduce((sum, it) => sum + overlap(it, span), 0);

/** The spans in which it was not recording. */
const gapsIn = (span) =>
  timeline.spans
    .slice(1)
    .map(([start], index) => [timeline.spans[index][1], start])
    .filter((gap) => overlap(gap, span));

/** Null if the state's text is no span, or one outside the recording. */
function spanFrom(text) {
  const span =
    timeline &&
    text
      .match(/^(\d+)-(\d+)$/)
      ?.slice(1)
      .map(Number);
  return span && overlap(span, timeline.whole) ? clamped(span, timeline.whole) : null;
}

const spanAsText = (span) => span.map(Math.round).join("-");
const clamped = ([from, to], [start, end]) => [Math.max(from, start), Math.min(to, end)];

/** Calls `visit` with the time, the sample's number and the weight of each moment in a span. */
function eachMoment([from, to], visit) {
  const { times, samples, weights } = timeline.moments;
  // The first and the last sample can lie just outside the recording's own span.
  const start = from > timeline.whole[0] ? firstFrom(times, from) : 0;
  const end = to < timeline.whole[1] ? firstFrom(times, to) : times.length;
  for (let at = start; at < end; at++) visit(times[at], samples[at], weights[at]);
}

/** Of samples that have no time, a span gets the share that fits its length. */
function samplesIn(span) {
  const share = recordedIn(span) / recordedIn(timeline.whole);
  let owed = 0.5;
  const counts = timeline.moments.untimed.map((untimed) => {
    const count = Math.floor((owed += untimed * share));
    owed -= count;
    return count;
  });
  eachMoment(span, (_, sample, weight) => (counts[sample] += weight));
  return data.samples.map((row, at) => counts[at] && new Sample(row, counts[at])).filter(Boolean);
}
