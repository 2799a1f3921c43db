"""quantize_, against PyTorch on the same weights decoded by the gguf package."""

import copy
import io

import gguf
import pytest
import qmill.torch
import torch
import transformers
from qmill.torch import QuantizedLinear, quantize_
from support.models import nmse
from torch import nn


def layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(256, 96), nn.Linear(96, 10, bias=False), nn.Linear(10, 256))


def decoded(layer):
    kind = gguf.GGMLQuantizationType[layer.weights.type.upper()]
    return torch.from_numpy(gguf.dequantize(layer.weights.read(), kind))


def test_each_layer_gets_the_type_that_fits_it():
    model = quantize_(layers(), "q4_k")
    assert [model[0].weights.type, model[1].weights.type] == ["q4_k", "q8_0"]
    assert type(model[2]) is nn.Linear
    model = quantize_(layers(), "q4_k", fallback="f16", filter=lambda name, _: name != "1")
    assert type(model[1]) is nn.Linear and model[2].weights.type == "f16"


@pytest.mark.parametrize("device", ["cpu", "hexagon-sim", "opencl"])
def test_outputs_and_gradients_are_those_of_the_decoded_weights(device):
    model, twin = quantize_(layers(), "q4_k", device=device), layers()
    assert nmse(decoded(model[0]), twin[0].weight.detach()) < 0.01
    for index in (0, 1):
        twin[index].weight.data = decoded(model[index])
    x = torch.randn(2, 5, 256, requires_grad=True)
    assert nmse(model(x).detach(), twin(x).detach()) < 1e-4
    assert nmse(*(torch.autograd.grad(m(x).sum(), x)[0] for m in (model, twin))) < 1e-10


def test_the_type_of_the_input_is_kept():
    model = quantize_(layers().bfloat16(), "q8_0")
    assert model(torch.randn(256, dtype=torch.bfloat16)).dtype == torch.bfloat16


@torch.no_grad()
def test_a_model_can_be_copied_saved_and_compiled():
    model, x = quantize_(layers(), "q4_k"), torch.randn(3, 256)
    saved = io.BytesIO()
    torch.save(model.state_dict(), saved)
    other = layers()
    other[0].weight.zero_()
    quantize_(other, "q8_0").load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    for form in (other, copy.deepcopy(model), torch.compile(model, backend="eager")):
        assert torch.equal(form(x), model(x))


def test_a_shared_layer_stays_shared():
    layer = nn.Linear(32, 32)
    model = quantize_(nn.Sequential(layer, nn.Sequential(layer)), "q8_0")
    assert isinstance(model[0], QuantizedLinear) and model[0] is model[1][0]


def test_a_failure_changes_nothing():
    model = layers()
    model[1].weight.data[0, 0] = torch.nan
    with pytest.raises(qmill.Error, match="finite"):
        quantize_(model, "q4_k")
    with pytest.raises(qmill.Error, match="q9"):
        quantize_(model, "q9")
    assert all(type(layer) is nn.Linear for layer in model)


def test_a_transformers_model_generates(demo_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(demo_folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(demo_folder, dtype=torch.float32)
    quantize_(model, "q4_k")
    assert not any(isinstance(module, nn.Linear) for module in model.modules())
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, max_new_tokens=10, do_sample=False)
    assert "Paris" in tokenizer.decode(tokens[0])
