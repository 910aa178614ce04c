"""The tasks `caption`, for pictures, and `dense-caption`, for the events in videos."""
