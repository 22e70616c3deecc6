"""The source beside the samples."""
