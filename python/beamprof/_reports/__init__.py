"""Text, HTML, SVG and the live view."""
