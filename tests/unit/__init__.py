"""Tests that need no VM and no root."""
