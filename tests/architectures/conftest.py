import pytest

from seqsmith.architectures.registry import ARCHITECTURES, DECODERS, ENCODERS


@pytest.fixture
def own_registries(monkeypatch):
    """Forgets whatever a test registers."""
    for registry in (ENCODERS, DECODERS, ARCHITECTURES):
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))
