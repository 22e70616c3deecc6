"""`dump` and its classes."""
