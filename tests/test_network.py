import shutil

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from toys import make_checkpoint, make_network
from transformers import AutoModel, GPT2Config

from sacin.errors import SacinError
from sacin.export.describe import describe
from sacin.nn.attention import Attention, AttentionOnAttention
from sacin.nn.enhancer import LightweightConvolution, depth_distribution
from sacin.nn.families import ARCHITECTURES, family_of
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.nn.saved import load_network, save_network
from sacin.runtime.torch_backend import TorchBackend

MASK = torch.tensor([[1.0] * 7, [1.0] * 4 + [0.0] * 3])


@pytest.fixture
def network(backbone):
    return make_network(backbone).eval()


@pytest.mark.parametrize("layers", [1, 5])
@pytest.mark.parametrize("family", ARCHITECTURES)
def test_every_layer_gives_the_state_that_transformers_gives(tmp_path, family, layers):
    checkpoint = make_checkpoint(tmp_path, layers, family=family)
    network, reference = make_network(checkpoint).eval(), AutoModel.from_pretrained(checkpoint)
    longest = family_of(network.config).max_tokens(network.config)
    assert longest == (46 if "roberta" in family else 48)
    ids, segments = torch.randint(5, 25, (2, longest)), torch.randint(2, (2, longest))
    real = torch.arange(longest) < torch.tensor([[longest], [9]])
    more = {"token_type_ids": segments} if getattr(network.config, "type_vocab_size", 0) > 1 else {}
    expected = reference(input_ids=ids, attention_mask=real, output_hidden_states=True, **more)
    *inner, last = network(ids, segments, real.float())
    torch.testing.assert_close(network.last_head.norm(last)[real], expected.last_hidden_state[real])
    for state, wanted in zip(inner, expected.hidden_states[1:-1], strict=True):
        torch.testing.assert_close(state[real], wanted[real])


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_an_encoder_can_be_cut_to_its_first_layers(tmp_path, family):
    make_checkpoint(tmp_path, family=family)
    whole, cut = (load_encoder(str(tmp_path), layers).state_dict() for layers in (None, 2))
    assert len(cut) < len(whole) / 2
    torch.testing.assert_close(cut, {name: whole[name] for name in cut})


def test_a_linear_head_reads_the_mean_token_inside_and_the_first_at_the_top(backbone):
    network = make_network(backbone, head="linear", exit_heads="linear")
    inner, last, hidden = network.exit_heads[0], network.last_head, torch.randn(2, 7, 32)
    torch.testing.assert_close(inner(hidden, MASK)[1], inner.output(hidden[1, :4].mean(0)))
    torch.testing.assert_close(last(hidden, MASK), last.output(hidden[:, 0]))


def test_plain_attention_is_equation_3():
    torch.manual_seed(0)
    module, queries, states = Attention(8, 4), torch.randn(2, 3, 8), torch.randn(2, 7, 8)
    expected = F.scaled_dot_product_attention(
        module.query(queries), module.key(states), module.value(states), MASK.bool()[:, None]
    )
    torch.testing.assert_close(module(queries, states, MASK), expected)


def test_attention_on_attention_is_equation_4():
    torch.manual_seed(0)
    module, queries, states = AttentionOnAttention(8, 4), torch.randn(2, 3, 8), torch.randn(2, 7, 8)
    query = module.query(queries)
    attended = F.scaled_dot_product_attention(
        query, module.key(states), module.value(states), MASK.bool()[:, None]
    )
    information, gate = module.information_and_gate(torch.cat([query, attended], -1)).chunk(2, -1)
    torch.testing.assert_close(module(queries, states, MASK), torch.sigmoid(gate) * information)


def test_convolution_shares_normalised_kernels_and_ignores_padding():
    module = LightweightConvolution(channels=4, groups=2, taps=3)
    module.kernels.data = torch.tensor([[[1.0, 2, 1]], [[1.0, 1, 2]]]).log()
    hidden = torch.tensor([4.0, 8, 12, 999])[None, :, None].expand(1, 4, 4)
    output = module(hidden, torch.tensor([[1.0, 1, 1, 0]]))[0, :3].T
    torch.testing.assert_close(output, torch.tensor([[4.0, 8, 8]] * 2 + [[5.0, 9, 5]] * 2))


def test_depth_distribution():
    gates = torch.tensor([[0.5, 0.2, 0.01]]).logit()
    torch.testing.assert_close(depth_distribution(gates), torch.tensor([[0.5, 0.1, 0.4]]))
    assert depth_distribution(gates[:, :1]).tolist() == [[1.0]]


def test_the_enhancer_starts_as_a_copy_that_changes_nothing(network):
    corrections, _ = network.enhancer(torch.randn(2, 7, 32), MASK)
    assert corrections.shape == (2, 3, 3)
    assert not corrections.any()
    copy, original = network.enhancer.blocks[-1], network.blocks[-1]
    torch.testing.assert_close(copy.state_dict(), original.state_dict())
    assert not set(copy.parameters()) & set(original.parameters())


def test_flops_of_a_layer(network, tmp_path):
    save_network(network, tmp_path)
    block = describe(load_network(tmp_path), "backbone").steps[0].block
    assert block.flops == (0, 2 * (4 * 32 * 32 + 2 * 32 * 64), 2 * 2 * 32)


def test_checkpoints_that_cannot_work_are_refused(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "copy")
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.2.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(SacinError, match=r"lacks the weight encoder\.layer\.2"):
        load_encoder(str(folder))

    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(SacinError, match="safetensors"):
        load_encoder(str(folder))

    for path in [*folder.glob("tokenizer*"), *folder.glob("vocab*")]:
        path.unlink()
    with pytest.raises(SacinError, match="tokenizer"):
        load_tokenizer(str(folder))

    GPT2Config().save_pretrained(folder)
    with pytest.raises(SacinError, match="is a gpt2 model"):
        load_encoder(str(folder))
    (folder / "config.json").write_text(
        '{"model_type": "novel", "auto_map": {"AutoConfig": "a.B"}}'
    )
    with pytest.raises(SacinError, match=r"is a novel model; supported architectures: .*bert"):
        load_encoder(str(folder))


def test_half_precision_keeps_the_rotary_frequencies(tmp_path):
    network = make_network(make_checkpoint(tmp_path / "encoder", 1, family="modernbert", size=64))
    save_network(network, tmp_path)
    submodel = describe(load_network(tmp_path), "backbone")
    block = TorchBackend(tmp_path, submodel, "cpu", 1, half=True).parts["blocks.0"]
    position, hidden = torch.tensor([[8000]]), torch.zeros(1, dtype=torch.float16)
    cosines, _ = block.rotary(hidden, position, block.kind)
    base = network.config.rope_parameters[block.kind]["rope_theta"]
    expected = (8000 / base ** (torch.arange(0, 16, 2).double() / 16)).cos()
    torch.testing.assert_close(cosines[0, 0, :8].double(), expected, atol=2e-3, rtol=0)
    assert {weight.dtype for weight in block.parameters()} == {torch.float16}
