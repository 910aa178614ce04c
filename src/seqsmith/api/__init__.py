"""The Python API. `import seqsmith` offers all of it."""
