"""`lexmill.torch.CRF` against pytorch-crf."""

import pytest
import torch
import torchcrf
import transformers

import lexmill
import manual
import samples
from lexmill.torch import CRF


def inputs(tags, batch_first=True):
    torch.manual_seed(0)
    mask = torch.arange(12) < torch.randint(1, 13, (5, 1))
    tensors = [3 * torch.randn(5, 12, tags), torch.randint(tags, (5, 12)), mask]
    emissions, *others = (own if batch_first else own.transpose(0, 1) for own in tensors)
    return emissions.requires_grad_(), *others


@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
@pytest.mark.parametrize(("tags", "batch_first"), [(1, True), (9, False), (45, True)])
def test_values_gradients_and_paths(tags, batch_first, reduction, simd):
    own, reference = CRF(tags, batch_first), torchcrf.CRF(tags, batch_first)
    own.load_state_dict({name: 20 * value for name, value in reference.state_dict().items()})
    reference.load_state_dict(own.state_dict())
    emissions, labels, mask = inputs(tags, batch_first)

    def results(layer):
        value = layer(emissions, labels, mask, reduction)
        weighted = (value * torch.arange(1, value.numel() + 1)).sum()
        return value, torch.autograd.grad(weighted, [emissions, *layer.parameters()])

    torch.testing.assert_close(results(own), results(reference), atol=1e-3, rtol=1e-3)
    assert own.decode(emissions, mask) == reference.decode(emissions, mask)


@pytest.mark.parametrize("kept", [[1, 0, 1], [0, 1, 1]])
def test_masked_steps_are_skipped(kept):
    layer, (emissions, labels, _) = CRF(4, True), inputs(4)
    emissions, labels, mask = emissions[:, :3], labels[:, :3], torch.tensor([kept] * 5).bool()
    value = layer(emissions, labels.masked_fill(~mask, -100), mask, "none")
    torch.testing.assert_close(
        value, layer(emissions[:, mask[0]], labels[:, mask[0]], None, "none")
    )
    assert (value <= 0).all()
    assert layer.decode(emissions, mask) == layer.decode(emissions[:, mask[0]])


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_constraints_and_other_dtypes(dtype):
    layer = CRF(3, True, constraints=lexmill.chain.constraints(["O", "B-X", "I-X"], "BIO"))
    emissions = inputs(3)[0].detach().to(dtype).requires_grad_()
    paths = layer.decode(emissions)
    assert not any("02" in "".join(map(str, [0, *path])) for path in paths)
    layer(emissions, torch.tensor(paths)).backward()
    assert emissions.grad.dtype == dtype
    assert all(own.grad.isfinite().all() for own in (emissions, *layer.parameters()))


def test_the_example_learns_over_an_encoder(tok, tmp_path):
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.RobertaConfig(vocab_size=len(tok), intermediate_size=64, **sizes)
    transformers.RobertaModel(config).save_pretrained(tmp_path / "encoder")
    tok.save(tmp_path / "encoder" / "tokenizer.json")
    lexmill.write_conll(tmp_path / "train.conll", *samples.tagged(600))
    shown = manual.run_example("encoder_crf.py", tmp_path, "encoder", "train.conll")
    assert float(shown.split()[-1]) > 0.7


def test_a_second_derivative_is_refused():
    (emissions, labels, mask), layer = inputs(3), CRF(3, batch_first=True)
    (plain,) = torch.autograd.grad(layer(emissions.tanh(), labels, mask), emissions)
    value = layer(emissions.tanh(), labels, mask)
    (gradient,) = torch.autograd.grad(value, emissions, create_graph=True)
    torch.testing.assert_close(gradient, plain)
    with pytest.raises(RuntimeError, match="no second derivative"):
        gradient.square().sum().backward()


def test_a_batch_with_no_tokens_teaches_nothing():
    (emissions, labels, mask), layer = inputs(3), CRF(3, batch_first=True)
    loss = layer(emissions, labels, torch.zeros_like(mask), "token_mean")
    loss.backward()
    assert not any(own.any() for own in (loss, emissions.grad, layer.transitions.grad))


def test_an_additive_mask_is_refused():
    emissions, labels, mask = inputs(3)
    with pytest.raises(ValueError, match="negative"):
        CRF(3, batch_first=True)(emissions, labels, torch.where(mask.bool(), 0.0, -1e4))
