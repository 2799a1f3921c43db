"""The structs and constants of include/qmill, under their C names. A test compares the two."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

QM_TYPE_F32 = 0
QM_MAX_DIMS = 4
QM_OP_MATMUL = 0
QM_OP_INPUTS = 6
QM_GGUF_STRING = 8
QM_WEIGHTS_IN_PLACE = 1
QM_WEIGHTS_MAPPED = 2
QM_WEIGHTS_MUST_PACK = 4
QM_ENCODE_ADD_SPECIAL = 1
QM_ENCODE_PARSE_SPECIAL = 2
QM_DECODE_NEW_TEXT = 1
QM_DECODE_SHOW_SPECIAL = 2
QM_CACHE_F16 = 0
QM_CACHE_F32 = 1
QM_CACHE_Q8_0 = 2
QM_NO_TOKEN = -1
QM_MOST_TOKEN_BYTES = 2048
QM_NO_DRAFTS = -1
QM_PROMPT_ONLY = -1
QM_FINISH_END = 1
QM_FINISH_STOP = 2
QM_FINISH_MAX_TOKENS = 3
QM_FINISH_CONTEXT_FULL = 4
QM_FINISH_CANCELLED = 5

Dims = c_uint64 * QM_MAX_DIMS
qm_log_fn = CFUNCTYPE(None, c_char_p, c_void_p)
qm_dump_fn = CFUNCTYPE(None, c_char_p, c_char_p, c_void_p)
qm_mask_fn = CFUNCTYPE(c_int, POINTER(c_int32), c_size_t, POINTER(c_uint32), c_void_p)


class Sized(Structure):
    """A struct that starts with its size. Only the fields that the package uses are listed."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(self), **fields)


class qm_device_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("threads", c_uint32),
        ("queues", c_uint32),
        ("scratch_bytes", c_size_t),
        ("l2_bytes", c_size_t),
        ("isa", c_char_p),
        ("skip_kernels", c_char_p),
        ("no_repack", c_bool),
        ("strict", c_bool),
        ("log", qm_log_fn),
        ("log_user", c_void_p),
        ("arch", c_char_p),
        ("timeout_seconds", c_uint32),
        ("ordinal", c_uint32),
        ("cpu_mask", c_char_p),
    ]


class qm_device_info(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("description", c_char_p),
        ("isa", c_char_p),
        ("features", c_char_p),
        ("threads", c_uint32),
        ("queues", c_uint32),
        ("packing_bytes", c_size_t),
        ("l1_bytes", c_size_t),
        ("l2_bytes", c_size_t),
        ("scratch_bytes", c_size_t),
        ("least_scratch_bytes", c_size_t),
        ("memory_bytes", c_size_t),
        ("same_bits", c_bool),
        ("batch", c_uint32),
    ]


class qm_tensor(Structure):
    _fields_ = [
        ("buffer", c_void_p),
        ("offset", c_uint64),
        ("type", c_uint32),
        ("shape", Dims),
        ("stride", Dims),
    ]


class qm_op(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("kind", c_int),
        ("out", POINTER(qm_tensor)),
        ("in", POINTER(qm_tensor) * QM_OP_INPUTS),
    ]


class qm_compile_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("skip_passes", c_char_p),
        ("time_loops", c_bool),
        ("always_compile", c_bool),
        ("dump", qm_dump_fn),
        ("dump_user", c_void_p),
        ("check_bounds", c_bool),
    ]


class qm_host_argument(Structure):
    _fields_ = [("memory", c_void_p), ("bytes", c_size_t), ("offset", c_uint64)]


class qm_host_launch(Structure):
    _fields_ = [("function", c_void_p), ("grid", c_uint32 * 3), ("argument_count", c_uint32)]


class qm_string(Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]


class qm_gguf_tensor(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_uint32),
        ("dims", c_uint32),
        ("shape", Dims),
        ("data", c_void_p),
        ("bytes", c_size_t),
    ]


class qm_gguf_entry(Structure):
    _fields_ = [
        ("key", c_char_p),
        ("type", c_int),
        ("is_array", c_bool),
        ("count", c_size_t),
        ("values", c_void_p),
    ]


class qm_model_info(Structure):
    _fields_ = [
        ("architecture", c_char_p),
        ("vocab_size", c_uint32),
        ("layers", c_uint32),
        ("width", c_uint32),
        ("trained_context", c_uint32),
        ("parameters", c_uint64),
        ("weight_bytes", c_uint64),
        ("unknown_key", c_char_p),
    ]


class qm_context_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("capacity", c_uint32),
        ("batch", c_uint32),
        ("sequences", c_uint32),
        ("key_type", c_int),
        ("value_type", c_int),
    ]


class qm_tokens(Structure):
    _fields_ = [("ids", POINTER(c_int32)), ("count", c_size_t), ("capacity", c_size_t)]


class qm_sampler_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("repeat_penalty", c_float),
        ("repeat_last_n", c_uint32),
        ("top_k", c_uint32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("temperature", c_float),
        ("seed", c_uint64),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
    ]


class qm_generator_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("context", POINTER(qm_context_options)),
        ("cache_tokens", c_uint64),
        ("draft_max", c_int32),
        ("draft_model", c_void_p),
        ("draft_tokenizer", c_void_p),
    ]


class qm_token_value(Structure):
    _fields_ = [("token", c_int32), ("value", c_float)]


class qm_request_options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("prompt", POINTER(c_int32)),
        ("prompt_count", c_size_t),
        ("max_tokens", c_int64),
        ("sampler", POINTER(qm_sampler_options)),
        ("decode_flags", c_uint32),
        ("stops", POINTER(qm_string)),
        ("stop_count", c_size_t),
        ("biases", POINTER(qm_token_value)),
        ("bias_count", c_size_t),
        ("mask", qm_mask_fn),
        ("mask_user", c_void_p),
        ("logprobs", c_bool),
        ("alternatives", c_uint32),
    ]


class qm_piece(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("finish", c_int),
        ("token", c_int32),
        ("text", qm_string),
        ("logprob", c_float),
        ("alternative_count", c_uint32),
        ("alternatives", POINTER(qm_token_value)),
        ("prompt_read", c_uint32),
        ("prompt_reused", c_uint32),
        ("generated", c_uint32),
        ("drafted", c_uint32),
        ("accepted", c_uint32),
    ]
