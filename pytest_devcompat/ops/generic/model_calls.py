"""The calls that well-known models make. Vendors have hand-tuned kernels for just these.

Kernel sizes, channels, widths and vocabularies are the models' own. Batches, images and sequences are smaller, and so
is one side of the largest weights, since the reference must stay quick.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_devcompat.ops.choices import Case
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.ops.generic.sizes import Stretching
from pytest_devcompat.ops.generic.transformation import Theme
from pytest_devcompat.ops.record import Op


def _image(channels: int, height: int, width: int, **others: Any) -> Case:
    return {"batch": 2, "channels": channels, "size_h": height, "size_w": width, **others}


def _window(kernel: int, stride: int, padding: int) -> Case:
    settings = {"kernel": kernel, "stride": stride, "padding": padding}
    return {f"{name}_{axis}": value for name, value in settings.items() for axis in "hw"}


def _tensor(*shape: int, **others: Any) -> Case:
    return {"rank": len(shape), **{f"size_{axis}": size for axis, size in enumerate(shape)}, **others}


def _product(steps: int, inputs: int, outputs: int, **others: Any) -> Case:
    return {"size_b": 2, "size_m": steps, "size_k": inputs, "size_n": outputs, **others}


def _attention(heads: int, steps: int, width: int, masking: str) -> Case:
    return {"batch": 1, "heads": heads, "queries": steps, "keys": steps, "head_width": width, "masking": masking}


_DEPTHWISE = {"grouping": "depthwise", "filters": 1}
_CLASSES = {"labels": "sparse", "spatial_axes": 0}

CALLS: dict[str, dict[str, Case]] = {
    "conv2d": {
        "ResNet stem": _image(3, 32, 32, filters=64) | _window(7, 2, 3),
        "ResNet block": _image(64, 14, 14, filters=64) | _window(3, 1, 1),
        "ResNet bottleneck": _image(256, 14, 14, filters=64) | _window(1, 1, 0),
        "ResNet shortcut": _image(256, 8, 8, filters=512) | _window(1, 2, 0),
        "YOLO downsampling": _image(32, 20, 20, filters=64) | _window(3, 2, 1),
        "YOLO head": _image(128, 10, 10, filters=255, bias=True) | _window(1, 1, 0),
        "OCR depthwise": _image(1, 6, 40, groups=64, **_DEPTHWISE) | _window(3, 1, 1) | {"stride_h": 2},
        "OCR wide depthwise": _image(1, 3, 20, groups=128, **_DEPTHWISE) | _window(5, 1, 2),
        "ViT patches": _image(3, 32, 32, filters=192, bias=True) | _window(16, 16, 0),
    },
    "conv_transpose2d": {"OCR detection head": _image(64, 16, 16, filters=64, bias=True) | _window(2, 2, 0)},
    "conv1d": {"Whisper stem": {"channels": 80, "filters": 128, "size_w": 300, "bias": True} | _window(3, 1, 1)},
    "max_pool2d": {
        "ResNet stem": _image(64, 28, 28) | _window(3, 2, 1),
        "YOLO pyramid": _image(32, 13, 13) | _window(5, 1, 2),
        "OCR recogniser": _image(64, 8, 40) | _window(2, 2, 0) | {"stride_w": 1},
    },
    "avg_pool2d": {"OCR neck": _image(128, 3, 80) | _window(3, 3, 0) | {"kernel_w": 2, "stride_w": 2}},
    "adaptive_avg_pool2d": {"ResNet head": _image(2048, 7, 7, output_h=1, output_w=1)},
    "batch_norm": {
        "ResNet training": _image(64, 28, 28, use="training"),
        "ResNet inference": _image(2048, 4, 4, use="inference"),
    },
    "group_norm": {"diffusion": _image(1, 16, 16, groups=32, channels_in_group=10, batch=1)},
    "interpolate": {
        "YOLO neck": _image(64, 20, 20, how="nearest", scale_factor=2.0),
        "segmentation head": _image(19, 32, 32, how="linear", scale_factor=2.0),
    },
    "relu": {"ResNet": _tensor(2, 64, 28, 28)},
    "silu": {"YOLO": _tensor(2, 64, 20, 20), "Llama": _tensor(1, 4, 11008)},
    "hardswish": {"OCR": _tensor(2, 64, 6, 80)},
    "gelu": {"BERT": _tensor(2, 8, 3072)},
    "add": {"BERT bias": _tensor(2, 32, 768, broadcast="fewer_axes", broadcast_axis=2)},
    "mul": {"Llama gate": _tensor(1, 4, 11008)},
    "linear": {
        "ResNet head": _product(8, 2048, 125),
        "BERT attention": _product(16, 768, 768, rows="bmk"),
        "Llama projection": _product(8, 4096, 64, rows="bmk", bias=False),
        "Llama decoding": _product(1, 11008, 32, bias=False),
    },
    "matmul": {"BERT scores": _product(128, 64, 128, shapes="bmk,bkn", size_b=12)},
    "bmm": {"Llama values": _product(128, 128, 128, size_b=4)},
    "layer_norm": {"BERT": _tensor(2, 32, 768), "GPT": _tensor(4, 12288)},
    "rms_norm": {"Llama": _tensor(2, 8, 4096)},
    "softmax": {
        "BERT": _tensor(1, 6, 128, rank=4, classes=128),
        "Llama sampling": _tensor(1, rank=2, classes=128_256),
    },
    "log_softmax": {"OCR": _tensor(8, 2, rank=3, classes=6625)},
    "cross_entropy": {
        "ResNet": {"batch": 64, "classes": 1000, **_CLASSES},
        "Llama": {"batch": 4, "classes": 32_000, "ignored": "some", "ignore_index": -100, **_CLASSES},
        "segmentation": _image(1, 48, 48, classes=19, spatial_axes=2, ignored="some", ignore_index=255),
    },
    "embedding": {
        "BERT words": {"rows": 30_522, "width": 8, "indices": 128, "matrix_of_indices": True},
        "BERT positions": {"rows": 512, "width": 768, "indices": 128},
        "Llama": {"rows": 128_256, "width": 2, "indices": 512},
    },
    "scaled_dot_product_attention": {
        "BERT": _attention(4, 128, 64, "mask"),
        "Llama": _attention(2, 160, 128, "causal"),
    },
    "topk": {"Llama sampling": _tensor(2, 32_000, axis=-1, k=50, descending=True)},
    "argmax": {"Llama decoding": _tensor(1, 128_256, axis=-1)},
    "cumsum": {"Llama sampling": _tensor(2, 32_000, axis=-1)},
    "lstm": {"OCR": {"steps": 4, "batch": 8, "width": 288, "hidden": 48, "bidirectional": True}},
    "ctc_loss": {"OCR": {"batch": 2, "classes": 6625, "longest_label": 3, "steps": 8}},
    "adamw": {"BERT": {"rows": 128, "columns": 768, "weight_decay": 2.0**-4}},
    "sgd": {"ResNet": {"rows": 64, "columns": 576, "momentum": 0.5}},
}
"""For each op, the choices of each call. A choice that is not given has its plainest value."""


class ModelCalls(Stretching):
    name = "model_calls"

    def dtypes(self, op: Op) -> Sequence[str]:
        return [dtype for dtype in op.dtypes if dtype == "float32" or dtype in HALVES]

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        return [] if op.suite == "extensions" else list(CALLS.get(op.name, {}).values())

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        yield {"seed": case["seed"], "data": "reals", **theme}
