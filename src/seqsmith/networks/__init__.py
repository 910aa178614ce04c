"""Whole networks, assembled from encoders and decoders."""
