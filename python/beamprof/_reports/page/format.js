// Numbers and times in words.

const withDecimals = (digits) =>
  new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })
    .format;
const whole = withDecimals(0);
const tenths = withDecimals(1);
const rounded = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;
const signed = (value) => (value < 0 ? "−" : "+") + tenths(Math.abs(value));
const percent = (part, all) =>
  part && part < all / 2000 ? "<0.1%" : `${tenths(all ? (100 * part) / all : 0)}%`;
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds < 1) return `${whole(1000 * seconds)} ms`;
  if (seconds < 120) return `${tenths(seconds)} s`;
  return seconds < 7200 ? `${tenths(seconds / 60)} min` : `${tenths(seconds / 3600)} h`;
}

function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return power ? `${tenths(bytes / 1000 ** power)} ${" kMGT"[power]}B` : `${whole(bytes)} B`;
}

// By the unit of a profile's values.
const AMOUNTS = { nanoseconds: (amount) => duration(amount / 1e9), bytes: byteSize };

// Times are milliseconds since the Unix epoch, and are shown in the browser's zone.

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

const zoneOffset = (time) => -new Date(time).getTimezoneOffset() * MINUTE;
const localIso = (time) => new Date(time + zoneOffset(time)).toISOString();
const dateOf = (time) => localIso(time).slice(0, 10);

/** With as many digits as times that are `step` apart need. */
const clock = (time, step) =>
  localIso(time).slice(11, step < SECOND ? 23 : step < MINUTE ? 19 : 16);

const zoneOf = (time) =>
  new Intl.DateTimeFormat("en-US", { timeZoneName: "short" }).formatToParts(time).at(-1).value;

const moment = (time, step = SECOND) => `${dateOf(time)} ${clock(time, step)} ${zoneOf(time)}`;

function spanInWords([from, to]) {
  const step = to - from < MINUTE && (from % SECOND || to % SECOND) ? 1 : SECOND;
  const day = dateOf(to) === dateOf(from) ? "" : `${dateOf(to)} `;
  return `${clock(from, step)} to ${day}${clock(to, step)} (${duration((to - from) / SECOND)})`;
}
