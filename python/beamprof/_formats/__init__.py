"""The writers of pprof, OTLP, folded stacks and speedscope files."""
