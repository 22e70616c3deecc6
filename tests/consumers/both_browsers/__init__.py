"""The HTML report in Chromium and in Firefox. As a package, its tests can share each browser."""
