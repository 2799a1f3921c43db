"""The kernels go through each vendor's real compiler, and what comes out is read."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.logits import run_tool

NVIDIA = ["sm_80", "sm_90"]
AMD = ["gfx90a", "gfx1030", "gfx1100", "gfx1201"]
MOST_TILE_SPILL_BYTES = 16  # NVRTC may spill this much to fit one more work-group
ARC_A770 = "0x56a0"
OCLOC_OPTIONS = "-w -cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt -DFOR_INTEL"


def cuda_tool(name):
    """From the toolkit, or else from NVIDIA's wheels in this Python environment."""
    wheels = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], str(wheels)]))
    assert path, f"{name} is missing: run scripts/gpu-packages {sys.executable}"
    return path


class RunTimeCompiler:
    """NVRTC or hipRTC, called as the drivers call them. Neither needs a GPU."""

    def __init__(self, library, prefix, code):
        self.library, self.prefix, self.code = ctypes.CDLL(str(library)), prefix, code

    def call(self, name, *arguments):
        return getattr(self.library, self.prefix + name)(*arguments)

    def fetch(self, program, name):
        size = ctypes.c_size_t()
        assert self.call(f"Get{name}Size", program, ctypes.byref(size)) == 0
        data = ctypes.create_string_buffer(size.value + 1)
        assert self.call(f"Get{name}", program, data) == 0
        return data.raw[: size.value]

    def compile(self, source, *options):
        """Returns the file of the machine code, and the log."""
        program, text = ctypes.c_void_p(), source.read_bytes()
        created = self.call(
            "CreateProgram", ctypes.byref(program), text, b"kernel.cu", 0, None, None
        )
        assert created == 0
        words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        result = self.call("CompileProgram", program, len(options), words)
        log = self.fetch(program, "ProgramLog").decode().rstrip("\0")
        assert result == 0, f"{source.stem}: {log}"
        binary = source.with_suffix(".bin")
        binary.write_bytes(self.fetch(program, self.code))
        self.call("DestroyProgram", ctypes.byref(program))
        return binary, log


@pytest.fixture(scope="module")
def nvrtc():
    toolkit = Path(cuda_tool("nvcc")).resolve().parent.parent
    library = next(toolkit.glob("lib*/libnvrtc.so.1?"))
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):  # it opens them by bare name
        ctypes.CDLL(str(builtins))
    return RunTimeCompiler(library, "nvrtc", "CUBIN")


def is_integer_product(source):
    return re.search(r"-(tile|vector)\d", source.name) is not None


@pytest.fixture
def compile_each(programs, everything, tmp_path):
    """Calls a function on an architecture's programs, and expects no complaint of any."""

    def run(arch, dialect, function, share):
        run_tool(programs / "write_sources", arch, dialect, tmp_path)
        sources = sorted(tmp_path.glob("*.cl"))
        assert len(sources) > 100
        if not everything:
            # Targets take different samples, and each has both kinds of product.
            start = [*NVIDIA, *AMD, "xe"].index(arch)
            products = [next(tmp_path.glob(f"matmul-q4_k-{kind}*")) for kind in ("tile", "vector")]
            sources = sorted({*sources[start::share], *products})
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            complaints = dict(zip(sources, pool.map(function, sources), strict=True))
        report = [f"{source.stem}: {text}" for source, text in complaints.items() if text]
        assert not report, "\n".join(report)

    return run


@pytest.mark.parametrize("arch", NVIDIA)
def test_nvrtc_makes_dot_products_and_next_to_no_spills(compile_each, nvrtc, arch):
    def inspect(source):
        options = [f"--gpu-architecture={arch}", "--fmad=false", "--ptxas-options=-v"]
        cubin, log = nvrtc.compile(source, *options)
        usage = re.search(r"(\d+) bytes stack frame.*", log)
        if int(usage[1]) > (MOST_TILE_SPILL_BYTES if "-tile" in source.name else 0):
            return usage[0]
        wanted = "IMMA" if "-tile" in source.name else "IDP.4A"
        if is_integer_product(source) and wanted not in run_tool(cuda_tool("nvdisasm"), cubin):
            return f"no {wanted}"
        return None

    compile_each(arch, "cuda", inspect, share=24)


@pytest.mark.parametrize("arch", AMD)
def test_clang_makes_dot_products_and_no_spills_for_amd(compile_each, arch):
    def inspect(source):
        options = ["-x", "hip", f"--offload-arch={arch}", "--cuda-device-only", "-O3", "-Werror"]
        assembly = run_tool("clang-19", *options, "-nogpulib", "-nogpuinc", "-S", source, "-o", "-")
        usage = re.findall(r"\.(private_segment_fixed_size|vgpr_spill_count): +(\d+)", assembly)
        assert len(usage) == 2
        if any(amount != "0" for _, amount in usage):
            return usage
        return "no v_dot4" if is_integer_product(source) and "v_dot4" not in assembly else None

    compile_each(arch, "hip", inspect, share=24)


def test_hiprtc_builds_programs_that_lack_no_symbol(compile_each):
    """Unlike clang alone, it puts HIP's own declarations before the source."""
    hiprtc = RunTimeCompiler("libamdhip64.so", "hiprtc", "Code")
    one_at_a_time = threading.Lock()

    def inspect(source):
        with one_at_a_time:
            code, log = hiprtc.compile(source, "--gpu-architecture=gfx90a:sramecc+:xnack-", "-O3")
        symbols = run_tool("readelf", "--dyn-syms", "--wide", code)
        assert re.search(r"qmill_\w+\.kd", symbols)
        return log or re.findall(r"UND (\S+)", symbols)

    compile_each("gfx90a", "hip", inspect, share=100)


def test_the_spirv_is_valid(compile_each):
    def validate(source):
        bitcode, module = source.with_suffix(".bc"), source.with_suffix(".spv")
        options = ["-target", "spir64", "-O0", "-emit-llvm", "-Xclang", "-no-opaque-pointers"]
        run_tool("clang-15", *options, *OCLOC_OPTIONS.split(), "-c", source, "-o", bitcode)
        run_tool("llvm-spirv-15", "--spirv-max-version=1.2", bitcode, "-o", module)
        return subprocess.run(["spirv-val", module], capture_output=True, text=True).stderr

    compile_each("xe", "opencl", validate, share=12)


def test_intels_compiler_makes_dot_products(compile_each):
    def inspect(source):
        folder = source.with_suffix("")
        options = ["-device", ARC_A770, "-options", OCLOC_OPTIONS, "-out_dir", folder]
        run_tool("ocloc", "compile", "-q", "-file", source, *options)
        run_tool("ocloc", "disasm", "-file", next(folder.glob("*.bin")), "-dump", folder / "parts")
        (code,) = folder.glob("parts/qmill_*_KernelHeap.dat")
        assembly = run_tool("iga64", "-d", "-p", "12p71", code)
        return "no dp4a" if is_integer_product(source) and "dp4a" not in assembly else None

    compile_each("xe", "opencl", inspect, share=100)
