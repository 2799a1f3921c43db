"""Reading GGUF files, against the gguf package."""

import copy
import gc

import gguf
import numpy as np
import pytest
import qmill
from support.models import Model, finish, read_metadata, read_tensors


def test_metadata_and_tensors_are_what_the_gguf_package_reads(model_path):
    file = qmill.GGUF(model_path)
    plain = {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in file.metadata.items()
    }
    assert plain == read_metadata(model_path)
    expected = read_tensors(model_path)
    assert list(file.tensors) == list(expected)
    for name, values in expected.items():
        assert np.array_equal(file.tensors[name].decode(), values)
    assert "absent" not in file.tensors and file.metadata.get("absent") is None


def is_mapped(path):
    with open("/proc/self/maps", encoding="utf-8") as maps:
        return str(path) in maps.read()


def test_a_file_stays_open_just_as_long_as_an_array_refers_to_it(tmp_path):
    path = Model().write(tmp_path / "model.gguf")
    data = qmill.GGUF(path).tensors["output.weight"].data
    gc.collect()
    assert is_mapped(path) and not data.flags.writeable
    assert np.array_equal(data.view(np.float32), Model().tensors()["output.weight"])
    del data
    assert not is_mapped(path)


def test_packing_leaves_a_tensor_and_its_copies_whole(tmp_path):
    path = Model(vocab_size=4096).write(tmp_path / "model.gguf")
    tensor = qmill.GGUF(path).tensors["output.weight"]
    for form in (tensor, copy.deepcopy(tensor)):
        form.to("cpu")
        assert np.array_equal(form.decode(), read_tensors(path)["output.weight"])


def test_a_type_that_qmill_lacks_is_listed_but_not_decoded(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "iq.gguf", "llama")
    writer.add_tensor("w", np.zeros((2, 292), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q8_K)
    finish(writer)
    tensor = qmill.GGUF(tmp_path / "iq.gguf").tensors["w"]
    assert (tensor.type, tensor.shape, tensor.data.shape) == ("q8_k", (2, 256), (2, 292))
    for use in (tensor.decode, tensor.to):
        with pytest.raises(qmill.Error, match="q8_k"):
            use()


def test_errors_have_a_status_and_no_control_characters(tmp_path):
    with pytest.raises(qmill.Error, match="absent.gguf") as raised:
        qmill.GGUF(tmp_path / "absent.gguf")
    assert raised.value.status == qmill.Status.IO
    path = Model(architecture="\x1b[2J").write(tmp_path / "model.gguf")
    with pytest.raises(qmill.Error, match=r"\\x1b\[2J"):
        qmill.Model(path)
