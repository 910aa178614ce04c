"""Foundations that every other layer may use."""
