"""Text, HTML, SVG and the live view: layout only. The figures come from ``_analysis``."""
