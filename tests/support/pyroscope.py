"""A receiver with the two rules by which Pyroscope loses samples."""

from support import otlp
from support.receivers import Answer, HttpMock

BURST = 2 << 20
# It measures a request after turning it into pprof.
GROWTH = 1.3


class Pyroscope(HttpMock):
    """Answers 429 to a large request, and keeps one profile for each label set and start time."""

    def __init__(self, burst=BURST):
        super().__init__()
        self._burst = burst

    def _answer(self, request, headers, path):
        if GROWTH * request.ByteSize() > self._burst:
            self.answers.insert(0, Answer(429))
        return super()._answer(request, headers, path)

    def rows(self):
        """A request whose answer was lost has been stored too."""
        stored = {}
        for call in self.calls:
            series = {}
            for row in call.rows if call.answer.status == 200 else []:
                labels = frozenset((row.resource | row.labels).items())
                series.setdefault((labels, span_of(call.request)[0] // 10**6), []).append(row)
            stored |= series
        return [row for rows in stored.values() for row in rows]


def span_of(request: otlp.Request):
    ((scope,),) = (it.scope_profiles for it in request.resource_profiles)
    (profile,) = scope.profiles
    return profile.time_unix_nano, profile.time_unix_nano + profile.duration_nano
