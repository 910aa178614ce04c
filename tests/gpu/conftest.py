import pytest
import torch


@pytest.fixture(autouse=True)
def device():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
