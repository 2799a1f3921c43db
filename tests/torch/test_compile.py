"""torch.compile through qmill, against eager PyTorch."""

import functools

import pytest
import qmill.torch
import torch
import transformers
from qmill.triton import open_device
from support.torch_models import compiled, mlp
from torch import nn
from torch.testing import assert_close


@torch.no_grad()
def check(model, *inputs, tolerance=1e-5, **options):
    """Compares the results, and returns the count of kernels."""
    ours = compiled(model, **options)
    assert_close(ours(*inputs), model(*inputs), rtol=tolerance, atol=tolerance)
    with qmill.torch.count_kernels() as count:
        ours(*inputs)
    return count


class Block(nn.Module):
    """A decoder's layer, as people write it."""

    def __init__(self, width=64, heads=2):
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.RMSNorm(width)])
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        q, k, v = (
            self.qkv(self.norms[0](x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * value)


def test_an_mlp_runs_wholly_on_our_kernels_at_any_batch():
    model = mlp()
    count = check(model, torch.randn(33, 50), dynamic=True)
    assert count.qmill["qmill_matmul"] == 2 and count.qmill.total() == 4 and not count.aten
    for batch in (3, 200):
        check(model, torch.randn(batch, 50), dynamic=True)


@pytest.mark.parametrize("device", ["cpu", "hexagon-sim"])
def test_a_block_runs_wholly_on_our_kernels(device):
    dsp = open_device("hexagon-sim")
    before = dsp.counters()
    count = check(Block(), torch.randn(2, 19, 64), device=device)
    assert count.qmill["qmill_matmul"] == 4 and count.qmill["qmill_attention"] == 1
    assert not count.aten
    assert (dsp.counters() != before) == (device == "hexagon-sim")


def test_pytorchs_own_layer_is_taken_apart():
    layer = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True).eval()
    padding = torch.arange(19) >= torch.tensor([[19], [11]])
    count = check(lambda x: layer(x, src_key_padding_mask=padding), torch.randn(2, 19, 64))
    assert count.qmill["qmill_matmul"] == 4 and count.qmill["qmill_attention"] == 1
    assert not count.aten


def test_gpt2_matches():
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(
        "One, two, three, four, five, six, seven, eight,", return_tensors="pt"
    ).input_ids
    count = check(lambda ids: model(ids, use_cache=False).logits, ids, tolerance=1e-4)
    assert count.qmill["qmill_matmul"] == 4 * 12 + 1 and not count.aten


def test_gradients_match():
    model, x = Block(), torch.randn(2, 19, 64)
    results = []
    for form in (model, compiled(model)):
        results.append(torch.autograd.grad(form(x).square().sum(), list(model.parameters())))
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_attention_takes_masks_and_shared_heads():
    q, (k, v) = torch.randn(1, 4, 5, 16), torch.randn(2, 1, 2, 7, 16)
    visible = torch.rand(5, 7) < torch.linspace(0, 1, 5)[:, None]  # none for the first query
    attend = functools.partial(nn.functional.scaled_dot_product_attention, enable_gqa=True)
    assert not check(lambda *x: attend(*x, scale=0.3), q, k, v, visible).aten


def test_what_stays_in_pytorch_is_counted():
    convolution = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU())
    count = check(convolution, torch.randn(1, 2, 9))
    assert count.aten == {"convolution": 1} and count.qmill.total() == 1


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [(3, 70, 301, torch.float32), (130, 70, 2, torch.float64), (260, 130, 9, torch.bfloat16)],
)
def test_products_take_any_strides(rows, depth, columns, dtype):
    from qmill.torch._matmul import matmul

    a, b = torch.randn(2, rows, depth, dtype=dtype), torch.randn(2, depth, columns, dtype=dtype)
    expected = (a.double() @ b.double()).to(dtype)
    for left, right in [(a, b), (a.mT.contiguous().mT, b.mT.contiguous().mT)]:
        assert_close(matmul(left, right), expected)
    assert matmul(a[:, :0], b).shape == (2, 0, columns)


def test_mistakes_are_named():
    with pytest.raises(Exception, match="abacus"):
        compiled(torch.sin, device="abacus")(torch.ones(3))
    with pytest.raises(Exception, match="on the CPU, not on meta"):
        compiled(torch.sin)(torch.ones(3, device="meta"))


@pytest.mark.parametrize("kind", ["causal", "masked", "grouped"])
def test_attention_is_tiled(kind):
    q, k, v = torch.randn(3, 2, 150, 4, 24).transpose(2, 3)
    mask = torch.rand(150, 150) > 0.5
    mask[7] = False  # a query that sees nothing
    options = {
        "causal": {"is_causal": True},
        "masked": {"attn_mask": mask},
        "grouped": {"enable_gqa": True},
    }
    k, v = (x[:, :2] if kind == "grouped" else x for x in (k, v))
    attend = torch.nn.functional.scaled_dot_product_attention
    count = check(lambda q: attend(q, k, v, **options[kind]), q)
    assert count.qmill["qmill_attention"] == 1 and not count.qmill["qmill_matmul"]


def test_long_sums_do_not_drift():
    def statistics(x):
        return x.mean(0), x.sum(0), x.var(0), x.cumsum(0)[-1]

    x = torch.randint(128, 256, (1 << 20, 3)).float()
    got = torch.compile(statistics, backend=qmill.torch.backend)(x)
    torch.testing.assert_close(got, [y.float() for y in statistics(x.double())], rtol=1e-6, atol=0)


def test_a_deep_product_does_not_drift():
    a, b = torch.rand(32, 1 << 16), torch.rand(1 << 16, 32)
    assert_close(compiled(torch.matmul)(a, b).double(), a.double() @ b.double(), rtol=2e-6, atol=0)


def test_an_op_that_we_lack_stays_in_pytorch_and_a_mode_is_accepted():
    def special(x):
        return (
            torch.special.i0(x)
            + torch.erfinv(x) * torch.special.bessel_j1(x)
            + torch.ldexp(x, x.int())
        )

    x = torch.rand(64)
    ours = torch.compile(special, backend=qmill.torch.backend, mode="reduce-overhead")
    assert_close(ours(x), special(x))
    with qmill.torch.count_kernels() as count:
        ours(x)
    assert count.qmill and any("bessel_j1" in name for name in count.aten)


def test_a_quantized_layer_is_no_graph_break():
    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.GELU(), torch.nn.Linear(32, 8))
    qmill.torch.quantize_(model, "q8_0")
    x = torch.randn(5, 64)
    assert_close(compiled(model)(x), model(x), rtol=1e-3, atol=1e-3)
