// Where the flame graph's boxes go, and which parts of them have the marked functions.

const NARROWEST = 1;

/**
 * Rows of `{ box, left, width }`. A box's children that are too narrow to draw share one place,
 * which has them in `narrow` and their parent in `box`.
 */
function layOut(zoomed, skipped, width) {
  const sizeOf = (boxes) => boxes.reduce((sum, box) => sum + box.size, 0);
  const scale = width / (skipped ? sizeOf(zoomed.children.slice(skipped)) : zoomed.size);
  const rows = [];
  for (let box = zoomed; box?.size; box = box.parent) rows[box.depth] = [{ box, left: 0, width }];
  // Depth first, so that a box's samples are still in the CPU's cache for its children.
  const pending = rows.slice(-1).flat();
  while (pending.length) {
    const placed = pending.pop();
    const { box, narrow } = placed;
    if (narrow || box !== zoomed) (rows[box.depth + (narrow ? 1 : 0)] ??= []).push(placed);
    if (narrow) continue;
    const [children, below] = [box.children.slice(box === zoomed ? skipped : 0), []];
    let { left } = placed;
    for (const child of children) {
      if (child.size * scale < NARROWEST) {
        const narrow = children.slice(below.length);
        below.push({ box, narrow, left, width: sizeOf(narrow) * scale });
        break;
      }
      below.push({ box: child, left, width: child.size * scale });
      left += child.size * scale;
    }
    pending.push(...below.reverse());
  }
  return rows;
}

/**
 * For each place with a marked function, the part of its width that has one. That includes the
 * functions without a box of their own: those in narrow frames, and native ones that are folded.
 */
function markedParts(rows, isMarked) {
  const parts = new Map();
  const hasMarked = (stack) => stack.some((frame) => isMarked[functionIds[frame]]);
  const seeksNative = functions.some(({ id, isBeam }) => isMarked[id] && !isBeam);
  for (const placed of rows.flat()) {
    const { box, narrow } = placed;
    const { isInverted, hasOldWidths, stacks } = box.view;
    const isInFolded = (sample) =>
      seeksNative && stacks === "erlang" && hasMarked(sample.whole) && !hasMarked(sample.erlang);
    const isBelow = ({ [stacks]: stack }) =>
      hasMarked(isInverted ? stack.slice(box.depth) : stack.slice(0, stack.length - box.depth));
    const shareOf = (boxes, test) => {
      let [size, all] = [0, 0];
      for (const { samples, size: sizeOfBox } of boxes) {
        all += sizeOfBox;
        for (const it of samples) if (test(it)) size += hasOldWidths ? it.before : it.count;
      }
      return size / all;
    };
    // Folded code counts as the innermost frame that is left.
    const isInnermost = (it) => box.depth === (isInverted ? 1 : it.erlang.length);
    let part = 0;
    if (narrow) {
      part = shareOf(
        narrow,
        (it) => isBelow(it) || ((!isInverted || !box.depth) && isInFolded(it)),
      );
    } else if (isMarked[box.function?.id]) {
      part = 1;
    } else if (seeksNative && stacks === "erlang") {
      part = shareOf([box], (it) => isInnermost(it) && isInFolded(it));
    }
    if (part) parts.set(placed, part);
  }
  return parts;
}
