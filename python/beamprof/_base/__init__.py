"""Errors, units and text."""
