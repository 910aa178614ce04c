"""The parts of `seqsmith.compare`. A task joins in with a `Scorer`, registered in `scorers.py`."""
