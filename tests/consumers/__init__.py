"""What beamprof writes, read by the programs that it is meant for."""
