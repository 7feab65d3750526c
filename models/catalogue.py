"""Every name that `python3 -m models build` knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    """Made by `models.builders.<builder>.build(folder, *folders_of_needs, **options)`."""

    summary: str
    builder: str
    needs: tuple[str, ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()  # groups that the builder adds to the environment


def _compiled(summary: str, builder: str, network: str, **options: str) -> Entry:
    return Entry(summary, builder, (f"onnx_{network}",), options)


CATALOGUE = {
    "libdlr": Entry("Amazon's libdlr.so 1.6.0", "libdlr"),
    "libtvm": Entry("libtvm_runtime.so 0.19.0, with TVM's and DLPack's headers", "libtvm"),
    "photos": Entry("astronaut.png, chelsea.png and coffee.png", "photos"),
    "treelite": Entry(
        "a small decision forest from Treelite 0.93, for libdlr", "forest", requirements=("extra",)
    ),
    "onnx_ssd_mobilenet": Entry("the object detector, as ONNX", "onnx_ssd", ("photos",)),
    "onnx_resnet18": Entry("the image classifier, as ONNX", "onnx_resnet18", ("photos",)),
    "onnx_minilm": Entry("the text encoder at 32 tokens, as ONNX", "onnx_minilm"),
    "ssd_mobilenet": _compiled(
        "the detector: VM, generated kernels", "generated_kernels", "ssd_mobilenet"
    ),
    "ssd_mobilenet_default": _compiled(
        "the detector: VM, TVM's default schedules", "default_schedules", "ssd_mobilenet"
    ),
    "ssd_mobilenet_g1": Entry(
        "ssd_mobilenet_default in the layout that libdlr reads", "g1", ("ssd_mobilenet_default",)
    ),
    "ssd_mobilenet_aarch64": _compiled(
        "the detector for 64-bit ARM", "default_schedules", "ssd_mobilenet", back_end="aarch64"
    ),
    "ssd_mobilenet_armv7": _compiled(
        "the detector for 32-bit ARM", "default_schedules", "ssd_mobilenet", back_end="armv7"
    ),
    "resnet18": _compiled("the classifier: VM, generated kernels", "generated_kernels", "resnet18"),
    "resnet18_graph": _compiled(
        "the classifier: graph executor, default schedules",
        "default_schedules",
        "resnet18",
        executor="graph",
    ),
    "minilm": _compiled("the encoder: VM, generated kernels", "generated_kernels", "minilm"),
    "minilm_default": _compiled(
        "the encoder: VM, TVM's default schedules", "default_schedules", "minilm"
    ),
    "minilm_g1": Entry("minilm_default in the layout that libdlr reads", "g1", ("minilm_default",)),
}
