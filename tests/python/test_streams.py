"""Devices and streams."""

import gc
import multiprocessing
import weakref

import numpy as np
import pytest
import qmill
from support.models import nmse

VALUES = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
TENSOR, X = qmill.quantize(VALUES[0], "q4_k"), VALUES[1]


def test_a_device_has_the_threads_that_were_asked_for():
    assert qmill.device_names()[0] == "cpu"
    assert qmill.Device(threads=3).threads == 3


def test_results_feed_other_streams_in_order():
    device = qmill.Device(threads=2, queues=2)
    weights, streams = TENSOR.to(device), [qmill.Stream(device), qmill.Stream(device)]
    start, result, expected = streams[0].record(), X, X
    for step in range(6):
        result = streams[step % 2].matmul(result, weights)
    for _ in range(6):
        expected = expected @ weights.T
    assert np.array_equal(result.numpy(), expected)
    assert result.event.done() and result.event.seconds_since(start) > 0
    assert nmse(X @ weights.T, X @ TENSOR.decode().T) < 2e-4


def test_an_array_stays_as_long_as_the_stream_reads_it():
    stream, x = qmill.Stream(), X.copy()
    watch = weakref.ref(x)
    stream.matmul(x, TENSOR.to("cpu"))
    del x
    gc.collect()
    assert watch() is not None
    stream.synchronize()
    assert watch() is None


def test_a_result_outlives_its_stream_and_weights():
    result = qmill.Stream().matmul(X.copy(), TENSOR.to("cpu"))
    assert np.array_equal(result.numpy(), X @ TENSOR.T)


def test_weights_of_another_device_are_refused():
    stream = qmill.Stream(qmill.Device(threads=1))
    with pytest.raises(qmill.Error, match="another device"):
        stream.matmul(X, TENSOR.to("cpu"))
    stream.synchronize()


def product():
    return X @ TENSOR.T


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_cpu_of_its_own():
    expected, context = product(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: np.testing.assert_array_equal(product(), expected))
    child.start()
    child.join()
    assert child.exitcode == 0
