"""Reading, tokenising and batching. Nothing here imports torch."""
