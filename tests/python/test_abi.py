"""The package's copies of the C structs and constants, against the headers."""

import ctypes
import subprocess

from qmill import Status, _abi
from support.build import ROOT


def claims():
    for name, value in vars(_abi).items():
        if name.startswith("QM_"):
            yield f"{name} == {value}"
        elif name.startswith("qm_") and issubclass(value, ctypes.Structure):
            for field, kind in value._fields_:
                yield f"offsetof({name}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}"
            if not issubclass(value, _abi.Sized):
                yield f"sizeof({name}) == {ctypes.sizeof(value)}"
    for status in Status:
        yield f"QM_ERR_{status.name} == {status.value}"


def complaints(conditions):
    source = "".join(f"#include <qmill/{name}.h>\n" for name in ("qmill", "generate"))
    source += "".join(f'_Static_assert({condition}, "{condition}");\n' for condition in conditions)
    command = ["cc", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_every_field_and_constant_is_as_in_c():
    assert len(list(claims())) > 100
    assert complaints(claims()) == ""
    assert "offsetof(qm_op, kind) == 0" in complaints(["offsetof(qm_op, kind) == 0"])
