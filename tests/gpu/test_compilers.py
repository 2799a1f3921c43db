"""The kernels go through each vendor's real compiler, and what comes out is read."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.logits import run_tool

NVIDIA = ["sm_75", "sm_80", "sm_90"]
AMD = ["gfx90a", "gfx1030", "gfx1100", "gfx1201"]
TABLES = {"sm_75": "sm_61"}  # NVRTC 13 has nothing older
MATRIX_UNITS = ["sm_80", "sm_90", "gfx90a", "gfx1100", "gfx1201"]
MOST_PARKED_BYTES = 16  # that NVRTC may keep on the stack from before a tile's loop to after it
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
    return re.search(r"(?<!f16)-(tile|vector)\d", source.name) is not None


def takes_matrix_unit(source, arch):
    return arch in MATRIX_UNITS and re.search(r"-(tile|head)\d", source.name) is not None


def matrix_loops(assembly):
    """The opcodes of each loop of NVIDIA's code that has a tensor instruction."""
    loops = []
    for branch in re.finditer(r"BRA.*`\((\.L_x_\d+)\)", assembly):
        body = assembly[assembly.index(branch[1] + ":") : branch.end()]
        opcodes = Counter(re.findall(r"\*/\s+(?:@!?U?P\d+\s+)?([A-Z0-9]+)", body))
        if opcodes["IMMA"] + opcodes["HMMA"] > 0:
            loops.append(opcodes)
    return loops


@pytest.fixture
def compile_each(programs, everything, tmp_path):
    """Calls a function on an architecture's programs, and expects no complaint of any."""

    def run(arch, dialect, function, share, only=""):
        run_tool(programs / "write_sources", TABLES.get(arch, arch), dialect, tmp_path)
        sources = sorted(tmp_path.glob("*.cl"))
        assert len(sources) > 100
        if only and not everything:
            sources = [source for source in sources if re.search(only, source.name)]
        elif not everything:
            # Targets take different samples, and each has both kinds of product.
            start = [*NVIDIA, *AMD, "xe"].index(arch)
            products = [min(tmp_path.glob(f"matmul-q4_k-{kind}*")) for kind in ("tile", "vector")]
            products += tmp_path.glob("attention-head128.cl")
            sources = sorted({*sources[start::share], *products})
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            complaints = dict(zip(sources, pool.map(function, sources), strict=True))
        report = [f"{source.stem}: {text}" for source, text in complaints.items() if text]
        assert not report, "\n".join(report)

    return run


def nvidia_code(nvrtc, source, arch):
    """The assembly, and the bytes of stack."""
    options = [f"--gpu-architecture={arch}", "--fmad=false", "--ptxas-options=-v"]
    cubin, log = nvrtc.compile(source, *options)
    return run_tool(cuda_tool("nvdisasm"), cubin), int(re.search(r"(\d+) bytes stack", log)[1])


@pytest.mark.parametrize("arch", NVIDIA)
def test_nvrtc_makes_tensor_instructions_and_loops_without_spills(compile_each, nvrtc, arch):
    def inspect(source):
        assembly, stack = nvidia_code(nvrtc, source, arch)
        if stack > (MOST_PARKED_BYTES if "-tile128" in source.name else 0):
            return f"{stack} bytes of stack"
        if takes_matrix_unit(source, arch):
            spills = [loop["LDL"] + loop["STL"] for loop in matrix_loops(assembly)]
            return None if spills and not any(spills) else f"spills in its loops: {spills}"
        return "no IDP.4A" if is_integer_product(source) and "IDP.4A" not in assembly else None

    compile_each(arch, "cuda", inspect, share=48)


def test_q4_k_takes_at_most_12_instructions_for_each_tensor_instruction(programs, nvrtc, tmp_path):
    run_tool(programs / "write_sources", "sm_90", "cuda", tmp_path)
    (loop,) = matrix_loops(nvidia_code(nvrtc, tmp_path / "matmul-q4_k-tile128.cl", "sm_90")[0])
    assert loop.total() <= 12 * (loop["IMMA"] + loop["HMMA"])


def amd_code(source, arch):
    options = ["-x", "hip", f"--offload-arch={arch}", "--cuda-device-only", "-O3", "-Werror"]
    return run_tool("clang-19", *options, "-nogpulib", "-nogpuinc", "-S", source, "-o", "-")


@pytest.mark.parametrize("arch", AMD)
def test_clang_makes_matrix_instructions_and_no_spills_for_amd(compile_each, arch):
    def inspect(source):
        assembly = amd_code(source, arch)
        usage = re.findall(r"\.(private_segment_fixed_size|vgpr_spill_count): +(\d+)", assembly)
        assert len(usage) == 2
        if any(amount != "0" for _, amount in usage):
            return usage
        if takes_matrix_unit(source, arch):
            return None if re.search("v_wmma|v_mfma", assembly) else "no matrix instruction"
        return "no v_dot4" if is_integer_product(source) and "v_dot4" not in assembly else None

    compile_each(arch, "hip", inspect, share=48)


def test_cdna_3_has_its_own_instruction_for_bytes(programs, tmp_path):
    run_tool(programs / "write_sources", "gfx90a", "hip", tmp_path)
    assert "v_mfma_i32_16x16x32_i8" in amd_code(tmp_path / "matmul-q4_k-tile32.cl", "gfx942")


def reserved_names():
    """Section 6.3.4 of the OpenCL C specification. Adreno's compiler predefines them."""
    widths = [2, 3, 4, 8, 16]
    names = ["quad", "ulonglong", "complex", "imaginary"]
    names += [f"{base}{n}" for base in ("bool", "quad", "ulonglong") for n in widths]
    names += [f"{base}{n}x{m}" for base in ("float", "double") for n in widths for m in widths]
    scalars = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float"]
    return names + [f"{base}{n}" for base in scalars for n in range(33) if n not in widths]


@pytest.mark.parametrize("version", ["1.2", "3.0"])
def test_the_kernels_are_opencl_c_and_use_no_reserved_name(compile_each, tmp_path, version):
    reserved = tmp_path / "reserved.h"
    reserved.write_text("".join(f"#define {name} @reserved\n" for name in reserved_names()))

    def inspect(source):
        options = [f"-cl-std=CL{version}", "-target", "spir64", "-fsyntax-only", "-Werror"]
        command = ["clang-19", *options, "-include", reserved, source]
        return subprocess.run(command, capture_output=True, text=True).stderr

    for arch in ("opencl", "sm_80"):
        compile_each(
            arch, "opencl", inspect, share=1, only=r"^(?!matmul|get_rows)|-(q6_k|iq1_m|f16)\b"
        )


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
