"""Tagging words, and segmenting text as the tagging of characters."""
