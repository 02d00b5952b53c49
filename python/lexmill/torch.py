"""A CRF layer for PyTorch, with pytorch-crf's interface and state dict."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native, chain
from ._extras import require
from ._types import Array

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

_REDUCTIONS = ("none", "sum", "mean", "token_mean")


def _numpy(tensor: Any) -> Array:
    tensor = tensor.detach().cpu()
    array: Array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return array


class _Undifferentiable(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """A gradient that depends on `causes`. `once_differentiable` would take it for a constant."""

    @staticmethod
    def forward(_ctx: Any, gradient: Any, *_causes: Any) -> Any:
        return gradient.clone()

    @staticmethod
    def backward(_ctx: Any, _upstream: Any) -> Any:
        raise RuntimeError("lexmill.torch.CRF has no second derivative")


class _LogLikelihood(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """The gradients come out of the same forward-backward pass as the value."""

    @staticmethod
    def forward(ctx: Any, tags: Array, options: chain.Options, *inputs: Any) -> Any:
        emissions, transitions, start, end = map(_numpy, inputs)
        options = {**options, "start": start, "end": end}
        scores, job = chain._prepare(emissions, transitions, None, **options)
        losses, ctx.gradients = _native.Chains.expectations(scores, tags, job)
        ctx.like = [(tensor.shape, tensor.device, tensor.dtype) for tensor in inputs]
        ctx.save_for_backward(*inputs)
        dtype = torch.promote_types(inputs[0].dtype, torch.float32)
        return torch.from_numpy(-losses).to(inputs[0].device, dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> Any:
        weights = -_numpy(upstream)
        states, pairs, ends = (own.reshape(len(weights), -1) for own in ctx.gradients)
        sums = [np.einsum("b,bi->i", weights, own) for own in (pairs, ends)]
        arrays = [states * weights[:, None], sums[0], *sums[1].reshape(2, -1)]
        gradients = [
            torch.from_numpy(array.reshape(shape)).to(device, dtype)
            for array, (shape, device, dtype) in zip(arrays, ctx.like, strict=True)
        ]
        if torch.is_grad_enabled():
            causes = (upstream, *ctx.saved_tensors)
            gradients = [_Undifferentiable.apply(own, *causes) for own in gradients]
        return None, None, *gradients


class CRF(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A linear-chain CRF over a network's emission scores.

    The work is done on the CPU in float32: tensors on another device are copied there and back.
    Steps whose mask is 0 are skipped, wherever they are. `constraints`, from
    `lexmill.chain.constraints`, apply to both the likelihood and decoding: tags that break them
    have a log-likelihood of -inf.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        constraints: chain.Constraints | None = None,
        threads: int | None = None,
    ) -> None:
        if num_tags <= 0:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.constraints, self.threads = constraints, threads
        self.start_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.end_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.transitions = torch.nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws every score from (-0.1, 0.1)."""
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(
        self,
        emissions: torch.Tensor,
        tags: torch.Tensor,
        mask: torch.Tensor | None = None,
        reduction: str = "sum",
    ) -> torch.Tensor:
        """The log-likelihood of `tags`, reduced by "none", "sum", "mean" or "token_mean"."""
        if reduction not in _REDUCTIONS:
            raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
        emissions, options = self._arrange(emissions, mask)
        ids = chain._shaped("tags", _numpy(self._by_batch(tags)), np.int64, emissions.shape[:2])
        scores = (self.transitions, self.start_transitions, self.end_transitions)
        values: torch.Tensor = _LogLikelihood.apply(ids, options, emissions, *scores)  # type: ignore[no-untyped-call, unused-ignore]
        if reduction == "token_mean":
            return values.sum() / max(1, ids.size if mask is None else int(mask.count_nonzero()))
        return (
            values if reduction == "none" else values.sum() if reduction == "sum" else values.mean()
        )

    def decode(self, emissions: torch.Tensor, mask: torch.Tensor | None = None) -> list[list[int]]:
        """The best tags for the unmasked steps of each sequence."""
        paths, scores = self._infer(chain.viterbi, emissions, mask)
        if np.isneginf(scores).any():
            raise ValueError(f"no path is allowed for sequence {scores.argmin()}")
        is_kept = paths >= 0
        tags, ends = paths[is_kept].tolist(), is_kept.sum(axis=1).cumsum().tolist()
        return [tags[start:end] for start, end in itertools.pairwise([0, *ends])]

    def marginals(self, emissions: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        """The probability of each tag at each step, shaped as `emissions`, with no gradient."""
        marginals = torch.from_numpy(self._infer(chain.forward_backward, emissions, mask)[1])
        return self._by_batch(marginals).to(emissions.device)

    def _by_batch(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.batch_first or tensor.dim() < 2 else tensor.transpose(0, 1)

    def _arrange(
        self, emissions: torch.Tensor, mask: torch.Tensor | None
    ) -> tuple[torch.Tensor, chain.Options]:
        if emissions.dim() != 3 or emissions.size(2) != self.num_tags:
            raise ValueError(
                f"emissions must have three dimensions, the last of {self.num_tags} tags, "
                f"not the shape {tuple(emissions.shape)}"
            )
        kept = None if mask is None else _numpy(self._by_batch(mask))
        options = chain.Options(mask=kept, constraints=self.constraints, threads=self.threads)
        return self._by_batch(emissions), options

    def _infer(self, function: Any, emissions: torch.Tensor, mask: torch.Tensor | None) -> Any:
        emissions, options = self._arrange(emissions, mask)
        start, end = _numpy(self.start_transitions), _numpy(self.end_transitions)
        return function(
            _numpy(emissions), _numpy(self.transitions), start=start, end=end, **options
        )
