"""Output in the layout of `npu-smi info`, and a program that prints it."""

import os

RULE = "+" + "=" * 27 + "+" + "=" * 15 + "+" + "=" * 52 + "+\n"


def table(chips, processes=()):
    """`chips` are (NPU id, chip id, MB in use); `processes` are (NPU id, chip id)."""
    text = "| npu-smi 25.2.0      Version: 25.2.0 |\n| NPU   Name | Health | Power(W) Temp(C) Hugepages-Usage(page)|\n"
    text += "| Chip | Bus-Id | AICore(%) Memory-Usage(MB) HBM-Usage(MB) |\n" + RULE
    for npu, chip, used in chips:
        text += f"| {npu:<5} 910B4 | OK | NA 40 0 / 0 |\n| {chip}   {chip} | NA | 0 0 / 0 {used:<5}/ 32768 |\n{RULE}"
    text += "| NPU     Chip | Process id | Process name | Process memory(MB) |\n" + RULE
    text += "".join(f"| {npu}       {chip} | 4242 | python | 900 |\n" for npu, chip in processes)
    return text + "| No running processes found in NPU 7 |\n"


def path_with(folder, text):
    """A value for PATH."""
    folder.mkdir(exist_ok=True)
    (folder / "npu-smi").write_text(f"#!/bin/sh\ncat <<'END'\n{text}END\n")
    (folder / "npu-smi").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
