"""The live view: ``watch`` gathers, ``view`` lays out, and ``app`` owns the terminal."""
