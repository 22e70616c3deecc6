"""Questions about samples."""

from collections import Counter


def names(sample, kind=None):
    return [frame.function for frame in sample.stack if kind in (None, frame.kind)]


def has_failed(sample):
    return any(name.startswith(("[unwind failed", "[unknown]")) for name in names(sample, "marker"))


def is_unwound(sample):
    return not any(name.startswith("[unwind failed") for name in names(sample, "marker"))


def count(samples):
    return sum(sample.count for sample in samples)


def of_process(profile, pid):
    """Its samples, and those that may be its own because they failed before naming a process."""
    return [
        sample
        for sample in profile.samples
        if sample.labels.get("beam.process.pid", pid if has_failed(sample) else None) == pid
    ]


def labelled(profile, key, value):
    return [sample for sample in profile.samples if sample.labels.get(key) == value]


def share_of_activity(profile, activity):
    return count(labelled(profile, "beam.activity", activity)) / profile.counters.samples


def within(profile, function):
    return [sample for sample in profile.samples if function in names(sample)]


def is_subsequence(wanted, seen):
    remaining = iter(seen)
    return all(name in remaining for name in wanted)


def assert_share(samples, holds, at_least, of_at_least=300):
    total = count(samples)
    assert total >= of_at_least, f"only {total} samples"
    misses = Counter()
    for sample in samples:
        if not holds(sample):
            misses[" < ".join(f"{it.function}:{it.line}" for it in sample.stack[:14])] += (
                sample.count
            )
    share = 1 - misses.total() / total
    print(f"share {share:.4f} of {total}")
    examples = "\n".join(f"{number} x {stack}" for stack, number in misses.most_common(8))
    assert share >= at_least, f"{share:.2%} of {total} samples; the others:\n{examples}"


def erlang_frames(sample):
    """Without the BIF that is running, which the VM's traces do not show."""
    frames = [(it.function, it.file, it.line) for it in sample.stack if it.kind == "beam"]
    is_bif = frames and frames[0][0].startswith("erlang:") and frames[0][1] is None
    return tuple(frames[1:] if is_bif else frames)


class Oracle:
    """The stacks that the VM reported. Any of their frames can be the running function."""

    def __init__(self, stacks):
        self.known = {
            (stack[depth][0], stack[depth + 1 :]) for stack in stacks for depth in range(len(stack))
        }

    def agrees(self, sample):
        frames = erlang_frames(sample)
        return bool(frames) and not has_failed(sample) and (frames[0][0], frames[1:]) in self.known
