"""Quantizing, decoding and multiplying arrays, against the gguf package and NumPy."""

import gc
import pickle
import threading
import time
import tracemalloc
import weakref

import gguf
import numpy as np
import pytest
import qmill
from support.models import nmse

TYPES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q5_1", "q4_k", "q6_k", "iq4_xs", "mxfp4"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def their_values(tensor):
    return gguf.dequantize(tensor.data, gguf.GGMLQuantizationType[tensor.type.upper()])


def peak_bytes(work):
    """The most that NumPy and Python hold at once during the call."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", TYPES)
def test_values_and_products_are_those_of_the_gguf_package(kind):
    values, x = normal(37, 512), normal(2, 3, 512, seed=1)
    tensor = qmill.quantize(values, kind.upper())
    assert (tensor.type, tensor.shape) == (kind, (37, 512))
    assert np.array_equal(tensor.decode(), their_values(tensor))
    assert nmse(tensor.decode(), values) < 0.02
    assert nmse(x @ tensor.T, x @ their_values(tensor).T) < 2e-4
    assert np.array_equal(x @ tensor.to("cpu").T, x @ tensor.T)


def test_a_large_array_is_encoded_as_its_rows_are():
    values = normal(3, 700, 1024)
    tensor = qmill.quantize(values, "q8_0")
    assert np.array_equal(tensor.data, [qmill.quantize(part, "q8_0").data for part in values])
    assert nmse(tensor.decode(), values) < 1e-4
    assert np.array_equal(tensor.decode(), their_values(tensor))
    assert np.array_equal(tensor[2][5:9].decode(), tensor.decode()[2, 5:9])


def test_x_may_have_any_layout_and_real_type():
    weights = qmill.quantize(normal(8, 64), "f32")
    x = np.round(normal(5, 64) * 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    forms = [np.asfortranarray(x), x.astype(">f4"), x.astype(np.int64), x.tolist(), unaligned]
    for form in forms:
        assert np.array_equal(form @ weights.T, x @ weights.T)
    assert np.array_equal(x[1] @ weights.T, (x @ weights.T)[1])
    assert (x[:0] @ weights.T).shape == (0, 8)


def test_arrays_are_not_copied():
    values, x = normal(4, 4096), normal(512, 4096)
    tensor = qmill.quantize(values, "q4_0")
    assert np.shares_memory(qmill.Tensor(tensor.data, "q4_0").data, tensor.data)
    assert np.shares_memory(tensor[1:].data, tensor.data)
    assert peak_bytes(lambda: x @ tensor.T) < x.nbytes / 20
    assert peak_bytes(lambda: qmill.quantize(x, "q4_0")) < x.nbytes / 4
    assert peak_bytes(lambda: x[::-1] @ tensor.T) > x.nbytes


def test_packed_weights_let_their_source_go_and_read_back():
    data = qmill.quantize(normal(40, 256), "q4_k").data.copy()
    source, expected = weakref.ref(data), data.copy()
    weights = qmill.Tensor(data, "q4_k").to("cpu")
    del data
    gc.collect()
    assert source() is None
    assert np.array_equal(weights.read(), expected)


def test_other_threads_run_during_a_product():
    weights = qmill.quantize(normal(2048, 2048), "f32").to(qmill.Device(threads=1))
    x, ticks, stop = normal(1024, 2048), [], threading.Event()

    def tick():
        while not stop.wait(0.001):
            ticks.append(time.perf_counter())

    def ticks_in_the_middle_of_a_product():
        start = time.perf_counter()
        x @ weights.T
        third = (time.perf_counter() - start) / 3
        return any(start + third < moment < start + 2 * third for moment in ticks)

    ticker = threading.Thread(target=tick)
    ticker.start()
    ticked = any(ticks_in_the_middle_of_a_product() for _ in range(5))
    stop.set()
    ticker.join()
    assert ticked


def test_mistakes_raise_with_their_cause():
    tensor = qmill.quantize(normal(2, 4, 32), "q8_0")
    with pytest.raises(qmill.Error, match="q4_k.*256|256.*q4_k") as raised:
        qmill.quantize(normal(4, 100), "q4_k")
    assert pickle.loads(pickle.dumps(raised.value)).status == qmill.Status.ARGUMENT
    mistakes = [
        (qmill.Error, "q9", lambda: qmill.quantize(normal(32), "q9")),
        (qmill.Error, "finite", lambda: qmill.quantize(np.full(32, np.nan), "q8_0")),
        (qmill.Error, "abacus", lambda: qmill.Device("abacus")),
        (TypeError, "complex", lambda: qmill.quantize(np.zeros(32, complex), "q8_0")),
        (ValueError, "null", lambda: qmill.quantize(normal(32), "q8_0\0")),
        (ValueError, "threads", lambda: qmill.Device(threads=-1)),
        (ValueError, "whole blocks", lambda: qmill.Tensor(np.zeros(35, np.uint8), "q8_0")),
        (ValueError, "uint8", lambda: qmill.Tensor(normal(34), "q8_0")),
        (ValueError, "index it", lambda: normal(32) @ tensor.T),
        (ValueError, "rows of 32", lambda: normal(64) @ tensor[0].T),
        (IndexError, "rows", lambda: tensor[0][0][0]),
        (TypeError, "pickled", lambda: pickle.dumps(tensor[0].to("cpu"))),
    ]
    for kind, words, mistake in mistakes:
        with pytest.raises(kind, match=words):
            mistake()
