"""The DSP's server, compiled for the host as the fuzz target has it."""

import os
import subprocess

import pytest
from fuzz.seeds import dsp_queue as dsp


@pytest.fixture
def replies(qmill, tmp_path):
    def serve(session):
        (tmp_path / "session").write_bytes(session)
        command = [qmill.build / "tests/fuzz/fuzz_dsp_queue", tmp_path / "session"]
        variables = {**os.environ, "QMILL_PRINT_REPLIES": "1"}
        return subprocess.check_output(command, env=variables, text=True, timeout=60).splitlines()

    return serve


def test_every_request_of_the_fuzzer_s_seeds_is_carried_out(replies, tmp_path):
    assert {reply for seed in dsp.seeds(tmp_path) for reply in replies(seed)} == {"ok"}


def test_a_few_bytes_cannot_stand_for_a_deep_cache(replies):
    step = dsp.attention(16, 1, 1 << 20, strides=[2, 0, 0, 0])
    assert "positions of keys overlap" in replies(dsp.started() + dsp.defined([step], [9]))[-1]


def test_timings_cannot_overwrite_a_program_s_data(replies):
    session = dsp.started() + dsp.defined(next(dsp.programs()))
    assert "timings" in replies(session + dsp.request(dsp.RUN, dsp.DATA, slot=1, timed=True))[-1]


def test_a_huge_grid_stops_soon_after_a_failure(replies):
    session = dsp.started() + dsp.loaded(dsp.shared_object())
    assert "often enough" in replies(session + dsp.defined([dsp.task((2**31 - 1, 1, 1))]))[-1]


def test_a_module_cannot_name_the_same_relocations_over_and_over(replies):
    assert "corrupt" in replies(dsp.started() + dsp.loaded(dsp.shared_object(100)))[-1]
