"""The state of each VM, which the agent records beside its stacks."""
