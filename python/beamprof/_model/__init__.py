"""`Profile`, `Sample` and `Frame`."""
