// Changes between two profiles. The verdicts come with the data, and are only looked up here.

const NOT_JUDGED = "not judged";

/** For the same work, in the comparison's `symbol`. */
function rates({ before, count }) {
  const [first, second] = data.comparison.ratesOfOneSample;
  const [old, now] = [before * first, count * second];
  return { old, now, change: now - old };
}

/** The counts after at which each next verdict begins. They run straight between two rows. */
function limitsFor(before) {
  const rows = data.comparison.limits;
  let [low, high] = [0, rows.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rows[middle][0] <= before) low = middle;
    else high = middle;
  }
  const [[from, ...starts], [to, ...ends]] = [rows[low], rows[high]];
  const part = to > from ? (before - from) / (to - from) : 0;
  return starts.map((start, index) => Math.round(start + part * (ends[index] - start)));
}

const hasUnjudged = ({ unjudged, unjudgedBefore }) => unjudged + unjudgedBefore > 0;

function verdict(tally) {
  const [before, after] = [tally.before - tally.unjudgedBefore, tally.count - tally.unjudged];
  if (hasUnjudged(tally) && !before && !after) return NOT_JUDGED;
  const place = limitsFor(before).filter((limit) => limit <= after).length;
  return tally.overruled ?? data.comparison.verdicts[place];
}

/** Gives the tally its verdict, if it is of something that varies more than its counts tell. */
function tallyOfNamed(kind, name, tally) {
  const verdicts = data.comparison?.unsteady[kind] ?? {};
  return Object.hasOwn(verdicts, name) ? { ...tally, overruled: verdicts[name] } : tally;
}

const isSignificant = (judged) => judged === "more" || judged === "less";

/** Of a function's row: its verdict in words, and the numbers to sort by. */
function judge({ own, total }) {
  const [ofOwn, ofTotal] = [verdict(own), verdict(total)];
  const { judgements } = data.comparison;
  const judged =
    ofTotal === NOT_JUDGED
      ? { verdict: NOT_JUDGED, text: NOT_JUDGED, rank: [Number.MAX_VALUE, 0] }
      : judgements[ofOwn === NOT_JUDGED ? "noise" : ofOwn][ofTotal];
  const { change } = rates(judged.is_in_callees ? total : own);
  return { ...judged, rank: [...judged.rank, -Math.abs(change)] };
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
  const judged = verdict(tally);
  const note = hasUnjudged(tally) && judged !== NOT_JUDGED ? ", without the VM's own work" : "";
  return `${tenths(old)} → ${tenths(now)} ${data.comparison.symbol} (${judged}${note})`;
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
        AMOUNTS[data.unit](tally.count * data.period),
      ].join(" · ");
