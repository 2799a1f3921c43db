"""Triton's half of compiling: Python to TTIR. The launcher gives that to libqmill."""

import dataclasses
import json
from types import ModuleType
from typing import Any

from triton._C.libtriton import ir, passes
from triton.backends.compiler import BaseBackend, GPUTarget

from qmill._library import version
from qmill.triton import language, libdevice

BACKEND = "cpu"  # the name that torch.compile looks for
_FRONT_END = 3  # changes with what this package does to a kernel, which Triton caches
TARGET = GPUTarget(BACKEND, "qmill", 1)


@dataclasses.dataclass(frozen=True)
class Options:
    """The keywords that a launch takes beside the kernel's own."""

    qmill_device: str = "cpu"
    qmill_threads: int = 0
    qmill_scratch: int = 0
    qmill_skip: str = ""
    qmill_profile: str = ""
    debug: bool = False

    # What Triton's front end asks of every back end.
    arch: str = "qmill"
    backend_name: str = BACKEND
    sanitize_overflow: bool = True
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0

    # Options for GPUs, which change nothing here.
    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    warp_size: int = 1
    maxnreg: int | None = None
    enable_fp_fusion: bool = False
    enable_reflect_ftz: bool = False
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    waves_per_eu: int = 0
    matrix_instr_nonkdim: int = 0
    kpack: int = 1
    extern_libs: Any = None
    ir_override: str | None = None
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False

    def __post_init__(self) -> None:
        if self.qmill_profile not in ("", "kernel", "loops"):
            raise ValueError(f"qmill_profile is 'kernel' or 'loops', not {self.qmill_profile!r}")

    def hash(self) -> str:
        return repr(self)


def _make_ttir(module: Any, metadata: dict[str, Any]) -> Any:
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    passes.common.add_inliner(manager)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.ttir.add_combine(manager)
    passes.common.add_cse(manager)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "make_ttir")
    return module


def _make_parcel(module: Any, metadata: dict[str, Any]) -> bytes:
    """All that loading needs. Triton caches this, and libqmill the native code."""
    metadata["name"] = module.get_entry_func_name()
    metadata["shared"] = 1  # see Driver.utils.get_device_properties
    options = {name: value for name, value in metadata.items() if name.startswith("qmill_")}
    return json.dumps({"ttir": str(module), "debug": metadata["debug"], **options}).encode()


class Compiler(BaseBackend):
    binary_ext = "qmill"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == BACKEND)

    def hash(self) -> str:
        return f"qmill {version()}, {_FRONT_END}"

    def parse_options(self, options: dict[str, Any]) -> Options:
        names = (field.name for field in dataclasses.fields(Options))
        return Options(**{name: options[name] for name in names if options.get(name) is not None})

    def add_stages(self, stages: dict[str, Any], options: Options, language: Any) -> None:
        stages["ttir"] = _make_ttir
        stages[self.binary_ext] = _make_parcel

    def load_dialects(self, context: Any) -> None:
        """TTIR needs none beyond Triton's own."""

    def get_module_map(self) -> dict[str, ModuleType]:
        names = ("libdevice", "cuda.libdevice", "hip.libdevice")
        extras = {f"triton.language.extra.{name}": libdevice for name in names}
        return {"triton.language": language, **extras}

    def get_codegen_implementation(self, options: Options) -> dict[str, Any]:
        return {"min_dot_size": lambda left, right: (1, 1, 1)}

    def pack_metadata(self, metadata: Any) -> None:
        return None

    @staticmethod
    def parse_attr(description: str) -> list[Any]:
        """The code is the same for any alignment."""
        return []
