"""Grouping, comparison and findings: figures and verdicts, without layout."""
