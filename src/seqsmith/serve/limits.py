"""The limits on requests. The command shows their defaults, so this imports no web framework."""

from dataclasses import dataclass

MIB = 2**20


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 16 * MIB  # of one request
    inputs: int = 64  # in one request
    characters: int = 5000  # in one input
    queue: int = 1024  # inputs that wait for a model
