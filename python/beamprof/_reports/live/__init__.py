"""The live view: ``view`` lays out, ``app`` owns the terminal, and ``plain`` does without one."""
