"""Muon (Jordan et al. 2024): momentum whose singular values are all moved towards 1."""

import torch
from torch import Tensor

# Each row (a, b, c) maps a singular value s to a s + b s^3 + c s^5. Each is the minimax fit to 1 over the
# range that the rows before it leave (Amsel et al. 2025); together they take [0.01, 1] to [0.72, 1.28].
_POLYNOMIALS = ((8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357))


def orthogonalize(matrices: Tensor) -> Tensor:
    """`[count, rows, columns]` to matrices with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(1e-20)
    gram = matrices @ matrices.mT
    squared = gram @ gram
    # The 8-norm of the singular values bounds the largest one tightly, which saves two iterations.
    bound = torch.linalg.vector_norm(squared, dim=(1, 2), keepdim=True).clamp_min(1e-20) ** 0.25
    matrices, gram, squared = matrices.div_(bound), gram.div_(bound**2), squared.div_(bound**4)
    # For wide matrices, iterating on the small Gram matrix and applying the product once is cheaper.
    wide = matrices.shape[2] > 1.5 * matrices.shape[1]
    product = None
    for index, (linear, cubic, quintic) in enumerate(_POLYNOMIALS):
        if index:
            factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        else:
            factor = squared.mul_(quintic).add_(gram, alpha=cubic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        if wide:
            product = factor if product is None else factor @ product
        else:
            matrices = factor @ matrices
        if index + 1 < len(_POLYNOMIALS):
            gram = factor @ gram @ factor if wide else matrices @ matrices.mT
    return matrices if product is None else product @ matrices


def muon_step(
    weights: list[Tensor],
    grads: list[Tensor],
    momenta: Tensor,
    rate: float,
    momentum: float,
    failed: Tensor | None = None,
) -> None:
    """Update weights of one shape together, unless `failed` holds. `momenta` is `[count, rows, columns]`."""
    stacked = torch.stack(grads).flatten(2)
    if failed is not None:
        stacked = torch.where(failed, momenta, stacked)
    momenta.lerp_(stacked, 1 - momentum)
    updates = orthogonalize(stacked.lerp_(momenta, momentum))  # Nesterov
    if failed is not None:
        updates = updates.masked_fill(failed, 0.0)
    adam_size = 0.2 * max(updates.shape[1:]) ** 0.5  # gives the update AdamW's usual root mean square
    shaped = [update.reshape(weight.shape) for update, weight in zip(updates, weights, strict=True)]
    torch._foreach_add_(weights, shaped, alpha=-rate * adam_size)
