"""Python prefers the compiled extension of this name, so this runs only where that is missing.

It also lets import-linter, which reads only sources, see the extension as a floor of its own.
"""

raise ImportError("beamprof's extension is not built. Install the package with pip")
