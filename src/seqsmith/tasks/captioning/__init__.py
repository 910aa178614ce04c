"""Captions for pictures, and what dense captioning shares with them."""
