"""Model folders on disk. Nothing here imports torch, and nothing stored is a pickle."""
