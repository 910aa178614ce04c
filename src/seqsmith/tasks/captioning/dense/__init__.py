"""Timed captions for the events of a video."""
