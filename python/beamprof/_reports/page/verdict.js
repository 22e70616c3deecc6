// Whether a change between two profiles is significant. The rules are those of _diff.py.

/** In milliseconds per second of recording. */
function rates({ before, count }) {
  const [first, second] = data.yardstick.periods;
  const [old, now] = [(1000 * before) / first, (1000 * count) / second];
  return { old, now, change: now - old };
}

function deviation(before, after, [weightBefore, weightAfter]) {
  const each = (before + after) / (weightBefore + weightAfter);
  const term = (seen, weight) => (seen ? seen * Math.log(seen / (each * weight)) : 0);
  const statistic = 2 * (term(before, weightBefore) + term(after, weightAfter));
  return Math.sign(after - each * weightAfter) * Math.sqrt(Math.max(statistic, 0));
}

function verdict({ before, count }) {
  const { totals, periods, threshold } = data.yardstick;
  const byTime = deviation(before, count, periods);
  if (Math.abs(byTime) < threshold) return "noise";
  if (totals.every(Boolean)) {
    // The totals can leave out the VM's own work, and a tally can include it.
    const isPart = before <= totals[0] && count <= totals[1];
    const rest = isPart ? deviation(totals[0] - before, totals[1] - count, totals) : 0;
    const own = deviation(before, count, totals);
    if (own * byTime <= 0 || Math.hypot(own, rest) < threshold) return "in step";
  }
  return byTime > 0 ? "more" : "less";
}

const isSignificant = (judged) => judged === "more" || judged === "less";

/** Of a function's row: its verdict in words, and the numbers to sort by. */
function judge({ own, total }) {
  const isInCallees = !isSignificant(verdict(own)) && isSignificant(verdict(total));
  const tally = isInCallees ? total : own;
  const judged = isInCallees || verdict(own) === "noise" ? verdict(total) : verdict(own);
  return {
    verdict: judged,
    text: isInCallees ? `${judged} in callees` : judged,
    rank: [{ more: 0, less: 1 }[judged] ?? 2, Number(isInCallees), -Math.abs(rates(tally).change)],
  };
}

function changeCell(tally) {
  const judged = verdict(tally);
  const tone = isSignificant(judged) ? judged : "muted";
  const cell = element("td", `number ${tone}`, signed(rates(tally).change));
  cell.title = changeInWords(tally);
  return cell;
}

function changeInWords(tally) {
  const { old, now } = rates(tally);
  return `${tenths(old)} → ${tenths(now)} ms/s (${verdict(tally)})`;
}

// What the panels show for a tally: a share of `all`, or in a comparison the change.

const figureCell = (tally, all) =>
  isComparison ? changeCell(tally) : shareCell(tally.count, all.count);

const figureInWords = (tally, all) =>
  isComparison
    ? changeInWords(tally)
    : [
        percent(tally.count, all.count),
        plural(tally.count, "sample"),
        duration(tally.count * data.periodSeconds),
      ].join(" · ");
