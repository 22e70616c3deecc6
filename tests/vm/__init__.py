"""Tests against real VMs. They need root."""
