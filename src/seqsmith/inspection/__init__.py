"""Gathering what `seqsmith.inspect` shows. `pages` draws it."""
