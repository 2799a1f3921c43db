"""What happens when a kernel is wrong."""

import contextlib
import os
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_size_t, c_void_p

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from qmill import Device, Error, Status
from qmill._device import Buffer
from qmill._function import Function
from qmill._library import address_of, declare_checked


@triton.jit
def overrun(x, shift, ACCESS: tl.constexpr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64) + shift
    tl.device_print("reached", shift)
    if ACCESS == "load":
        tl.store(x, tl.sum(tl.load(x + at)))
    elif ACCESS == "store":
        tl.store(x + at, 1)
    else:
        tl.atomic_add(x + at, 1, at != 100)


@pytest.mark.parametrize(
    ("access", "shift", "instance", "index"),
    [("load", -2, 0, -2), ("store", 0, 1, 100), ("atomic", 0, 1, 101)],
)
@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_with_debug_an_access_outside_an_argument_is_an_error(
    on, capsys, zeros, access, shift, instance, index
):
    whole = zeros(200)
    message = rf"test_debugging.py:\d+: .*\({instance}, 0, 0\).* "
    message += f"{access} in overrun at index {index} of argument 0"
    with pytest.raises(Error, match=message):
        overrun[(1 + instance,)](whole[10:110], shift, access, debug=True, **on)
    assert not whole[110:].any()
    assert f"reached: {shift}" in capsys.readouterr().out


@triton.jit
def wait_for(state):
    """Sets the first word, and waits for the second."""
    tl.atomic_xchg(state, 1)
    while tl.load(state + 1, volatile=True) == 0:
        pass


@pytest.fixture
def heeding_ctrl_c():
    """A shell's background jobs start out ignoring it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def pressing_ctrl_c(state):
    """Presses it once the first word is set. The second word is the rescue, if that fails."""
    over = threading.Event()

    def press():
        while state[0] == 0:
            if over.wait(0.01):
                return
        os.kill(os.getpid(), signal.SIGINT)
        state[1] = not over.wait(20)

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(press)
        try:
            yield
        finally:
            over.set()
    assert state[1] == 0


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_stops_a_kernel_and_the_next_one_runs():
    state = np.zeros(2, np.int32)
    with pressing_ctrl_c(state):
        wait_for[(2,)](state)
    wait_for[(2,)](np.ones(2, np.int32))


@triton.jit
def count_up(count, turns, IN_A_LOOP: tl.constexpr):
    if IN_A_LOOP:
        for _ in range(turns):
            tl.atomic_add(count, 1)
    else:
        tl.atomic_add(count, 1)


@pytest.mark.usefixtures("heeding_ctrl_c")
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_ctrl_c_stops_a_long_loop_or_a_large_grid(in_a_loop):
    count, many = np.zeros(2, np.int64), 2**31 - 1
    with pressing_ctrl_c(count):
        count_up[(1 if in_a_loop else many,)](count, many, in_a_loop)
    assert count[0] < many


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_stops_a_kernel_on_a_devices_buffers_too():
    run = declare_checked("qm_function_run_interruptibly", c_void_p, c_char_p, c_char_p, c_size_t)
    device, state = Device(), np.zeros(2, np.int32)
    function = Function(device, wait_for[(2,)](state + 1).asm["ttir"])
    buffer = Buffer(device, state.nbytes, address=state.ctypes.data)
    with pressing_ctrl_c(state):
        run(function, struct.pack("3I", 2, 1, 1), struct.pack("PQ", address_of(buffer), 0), 1)


@triton.jit
def put(out, offset):
    tl.store(out + offset, 1)


def test_a_kernel_that_kills_the_dsp_costs_only_that_launch():
    out = np.zeros(4, np.int32)
    with pytest.raises(Error) as caught:
        put[(1,)](out, 1 << 28, qmill_device="hexagon-sim")
    assert caught.value.status == Status.DEVICE
    put[(1,)](out, 2, qmill_device="hexagon-sim")
    assert out.tolist() == [0, 0, 1, 0]


@triton.jit
def follow(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), 1)


def test_the_hosts_addresses_are_refused_for_a_dsp():
    target = np.zeros(1, np.int32)
    table = np.array([target.ctypes.data])
    with pytest.raises(Error, match="cannot use the host's addresses"):
        follow[(1,)](table, qmill_device="hexagon-sim")
    follow[(1,)](table, debug=True)
    assert target[0] == 1
