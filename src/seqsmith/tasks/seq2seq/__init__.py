"""Sequence to sequence: translation, pronunciation, summarising and the like."""
