"""Running VMs, and choosing among them."""
