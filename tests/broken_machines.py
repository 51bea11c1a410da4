"""Environments that are really broken, each with the link that the doctor must blame and words of its cause."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import emulated_npu
import fake_npu_smi
import numpy as np
from runs import with_modules, with_paddle_patched

BROKEN = {}
NVML = """
int nvmlInit_v2(void) { return %d; }
int nvmlInitWithFlags(int flags) { return nvmlInit_v2(); }
"""


@dataclass
class Breakage:
    build: object
    device: str
    link: str
    words: str


def breaks(device, link, words):
    def register(build):
        BROKEN[build.__name__] = Breakage(build, device, link, words)
        return build

    return register


def library(path, source, *needs):
    """A shared library that finds those it needs where they are now."""
    path.parent.mkdir(parents=True, exist_ok=True)
    linked = [word for need in needs for word in (f"-L{need.parent}", f"-l:{need.name}", f"-Wl,-rpath,{need.parent}")]
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path, "-Wl,--no-as-needed", *linked]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def _needing_a_lost_library(folder, name):
    lost = library(folder / "libs" / "liblost.so.1", "int lost;")
    outer = library(folder / name, "int outer;", library(folder / "libs" / "libmiddle.so", "int middle;", lost))
    lost.unlink()
    return outer


@breaks("npu", "libraries", "libnpu.so needs libmiddle.so, which needs liblost.so.1, which is not found")
def a_plugin_lacks_a_library_behind_a_library(folder):
    return {**os.environ, "CUSTOM_DEVICE_ROOT": str(_needing_a_lost_library(folder, "plugin/libnpu.so").parent)}


@breaks("cpu", "libraries", "libcudnn_cnn_infer.so.8 needs libmiddle.so, which needs liblost.so.1")
def the_first_convolution_loads_a_library_and_names_the_wrong_one(folder):
    _needing_a_lost_library(folder, "cuda/libcudnn_cnn_infer.so.8")
    patch = """
        import ctypes
        def conv2d(x, weight):
            try:
                ctypes.CDLL("libcudnn_cnn_infer.so.8")
            except OSError:
                print("Could not load library libcudnn_cnn_infer.so.8. Error code 193", flush=True)
                os.abort()
        F.conv2d = conv2d
    """
    return {**with_paddle_patched(folder / "patch", patch), "LD_LIBRARY_PATH": str(folder / "cuda")}


@breaks("npu", "import", "undefined symbol: gone")
def a_plugin_has_an_undefined_symbol(folder):
    library(folder / "libnpu.so", "extern int gone; int *InitPlugin = &gone;")
    return {**os.environ, "CUSTOM_DEVICE_ROOT": str(folder)}


@breaks("cpu", "import", "instructions that this CPU")
def a_library_uses_an_instruction_that_the_cpu_lacks(folder):
    source = "#include <signal.h>\n__attribute__((constructor)) void start(void) { raise(SIGILL); }"
    return with_modules(folder, paddle=f"import ctypes; ctypes.CDLL('{library(folder / 'libcore.so', source)}')")


@breaks("cpu", "numpy", "NumPy cannot be imported")
def numpy_lacks_its_compiled_part(folder):
    shutil.copytree(Path(np.__file__).parent, folder / "numpy", ignore=shutil.ignore_patterns("*.so", "*.a", "tests"))
    return {**os.environ, "PYTHONPATH": str(folder)}


@breaks("cpu", "import", "No module named 'google.protobuf'")
def a_dependency_is_hidden_by_a_file_of_the_users(folder):
    return with_modules(folder, google="")


@breaks("cpu", "submodules", "paddle.vision cannot be imported")
def a_submodule_fails_though_the_framework_imports(folder):
    return with_paddle_patched(folder, "import sys\nsys.modules['paddle.vision'] = None")


@breaks("npu", "driver", "npu-smi fails with status 187: dcmi module initialize failed. ret is -8005")
def npu_smi_fails(folder):
    return program(folder, "npu-smi", "echo dcmi module initialize failed. ret is -8005; exit 187")


@breaks("npu", "driver", "npu-smi hangs")
def npu_smi_hangs(folder):
    return program(folder, "npu-smi", "sleep 600")


@breaks("gpu", "driver", "version mismatch")
def the_nvidia_driver_was_updated_without_a_restart(folder):
    library(folder / "libnvidia-ml.so.1", NVML % 18)
    return {**os.environ, "LD_LIBRARY_PATH": str(folder)}


@breaks("npu", "cards", "Paddle has no npu plugin")
def there_are_cards_and_no_plugin(folder):
    return {**os.environ, "PATH": fake_npu_smi.path_with(folder, fake_npu_smi.table([(0, 0, 3000)]))}


@breaks("npu", "visible cards", "ASCEND_RT_VISIBLE_DEVICES='' hides cards")
def a_variable_hides_every_card(folder):
    return emulated_npu.environment(ASCEND_RT_VISIBLE_DEVICES="")


@breaks("npu", "CANN", "which does not exist")
def cann_has_been_removed(folder):
    return emulated_npu.environment(EMULATED_CARDS=0, ASCEND_HOME_PATH=folder / "cann-8.5.0")


@breaks("npu", "first op", "The card or its driver has failed")
def the_card_is_dead(folder):
    (folder / "dead0").touch()
    return emulated_npu.environment(state=folder)


@breaks("npu", "first op", "A card that is out of memory")
def the_card_is_full(folder):
    (folder / "full0").touch()
    return emulated_npu.environment(state=folder)


@breaks("npu", "convolution backward", "is wrong in")
def the_gradient_of_a_convolution_is_wrong(folder):
    return emulated_npu.environment("conv2d_grad scale=1.01")


@breaks("npu", "convolution forward", "conv2d ran on the CPU")
def the_card_has_no_convolution(folder):
    return emulated_npu.environment("conv2d missing")
