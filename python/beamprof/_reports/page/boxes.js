// The tree of boxes that the flame graph shows.

const childByFunction = new Array(functions.length).fill(null);

/** Sorts a box's samples into new boxes, by their next function. Most of the time goes here. */
function splitUp(parent) {
  const { depth, view, samples } = parent;
  const [isWhole, isInverted, children] = [view.stacks === "whole", view.isInverted, []];
  for (let index = 0; index < samples.length; index++) {
    const sample = samples[index];
    const stack = isWhole ? sample.whole : sample.erlang;
    if (stack.length <= depth) continue;
    const id = functionIds[stack[isInverted ? depth : stack.length - 1 - depth]];
    let child = childByFunction[id];
    if (!child) children.push((child = childByFunction[id] = new Box(functions[id], parent, view)));
    child.add(sample).samples.push(sample);
  }
  for (const child of children) childByFunction[child.function.id] = null;
  return children;
}

/** A box of the graph. Its children are worked out when needed, so hidden stacks cost nothing. */
class Box extends Tally {
  samples = [];
  #children = null;

  constructor(called, parent, view) {
    super();
    this.function = called;
    this.parent = parent;
    this.view = view;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** `view` has `isInverted` and `hasOldWidths`, and in `stacks` "whole" or "erlang". */
  static root(samples, view) {
    return Object.assign(new Box(null, null, view).add(Tally.of(samples)), { samples });
  }

  get size() {
    return this.view.hasOldWidths ? this.before : this.count;
  }

  get children() {
    if (this.#children) return this.#children;
    const children = splitUp(this);
    return (this.#children = children.filter((it) => it.size).sort((a, b) => b.size - a.size));
  }

  describe() {
    const positionIn = (stack) =>
      this.view.isInverted ? this.depth - 1 : stack.length - this.depth;
    return describe(this.function, this.samples, this.view.stacks, positionIn);
  }

  /** The numbers of the functions that lead to it, as the state holds them. */
  get path() {
    const ids = [];
    for (let box = this; box.parent; box = box.parent) ids.push(box.function.id);
    return ids.reverse().join(".");
  }

  /** The box at `path`, which can be that of another graph, or the nearest above it. */
  follow(path) {
    let reached = this;
    for (const called of path.split(".").map((id) => functions[id])) {
      const next = reached.children.find((child) => child.function === called);
      const isFoldedAway = this.view.stacks === "erlang" && called && !called.isBeam;
      if (!next && !isFoldedAway) break;
      reached = next ?? reached;
    }
    return reached;
  }
}
