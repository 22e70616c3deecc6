"""The agent's settings: their model, their values and where they come from."""
