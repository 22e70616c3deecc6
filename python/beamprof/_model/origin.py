"""The resource attributes that say where a profile's code is, and whether it is a whole run."""

WORKING_DIRECTORY = "process.working_directory"
CODE_PATH = "beam.code.path"
"""The folders given by ``-pa`` and ``-pz``, joined by colons."""
RUN_START = "beamprof.run.start_ns"
RUN_DURATION = "beamprof.run.duration_ns"
"""With the start, the span of a command that was recorded from its start to its end."""
