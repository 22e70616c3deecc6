"""Reads a VM once, or its core file."""
