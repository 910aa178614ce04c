"""Choices that both a block and a task's settings name. Settings are read without torch."""

from typing import Literal

PoolingKind = Literal["max", "mean", "attention", "final"]
