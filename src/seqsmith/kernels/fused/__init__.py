"""Whole stacks of layers in one compiled call forward and one backward, without Python's lock.

A function restates a forward pass with the steps of `operations.py`. A `Tape` records them once, and derives
the backward pass. Each pass is a `Program`: a list of kernel calls into which a batch's sizes and addresses
are filled. Nothing is kept from one batch to the next, so any number of threads can run the same program.
"""
