"""Every model that `python3 -m models build` and `zoo` know."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from compiler.toolkit.recipes import default_recipe
from models.relax import releases

_FOR_THIS_MACHINE = {"recipe": default_recipe().name}
_NEWEST_TVM = (releases.group(releases.NEWEST),)


@dataclass(frozen=True)
class Entry:
    """Made by `models.builders.<builder>.build(folder, *folders_of_needs, **options)`."""

    summary: str
    builder: str
    needs: tuple[str, ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()  # groups that the builder adds to the environment


def _by_us(summary: str, network: str) -> Entry:
    return Entry(summary, "generated_kernels", (f"onnx_{network}",), _FOR_THIS_MACHINE)


def _language_model(summary: str, network: str) -> Entry:
    return Entry(summary, "language_model", (f"onnx_{network}",), _FOR_THIS_MACHINE)


def _by_tvm(summary: str, network: str, **options: str) -> Entry:
    return Entry(summary, "default_schedules", (f"onnx_{network}",), options, ("tvm",))


def _as_relax(what: str, network: str) -> Entry:
    summary = f"{what}: Relax, from TVM {releases.NEWEST}"
    return Entry(summary, "relax_export", (f"onnx_{network}",), requirements=_NEWEST_TVM)


def _for_cuda(summary: str, network: str, executor: str) -> Entry:
    options = {"executor": executor}
    return Entry(summary, "relay_for_cuda", (f"onnx_{network}",), options, ("tvm", "cuda"))


def _by_treelite(summary: str, result: str, dtype: str = "float32") -> Entry:
    options = {"result": result, "dtype": dtype}
    return Entry(summary, "forest", options=options, requirements=("extra",))


def _by_xgboost(what: str, release: str, size: str = "small") -> Entry:
    summary = f"{what} from XGBoost, compiled by Treelite {release}"
    options = {"release": release, "size": size}
    return Entry(summary, "xgboost_forests", options=options, requirements=("extra",))


CATALOGUE = {
    "libdlr": Entry("Amazon's libdlr.so 1.6.0", "libdlr"),
    "dlr_wrapper": Entry("Amazon's Python package 1.10.0, made offline", "dlr_wrapper"),
    "libtvm": Entry(
        "libtvm_runtime.so 0.19.0, with TVM's and DLPack's headers", "libtvm", requirements=("tvm",)
    ),
    "libtvm_relax": Entry(
        f"libtvm_runtime.so {releases.NEWEST}, with libtvm_ffi.so",
        "libtvm_relax",
        requirements=_NEWEST_TVM,
    ),
    "tvm_ffi_headers": Entry("the C headers of tvm-ffi 0.1.16", "tvm_ffi_headers"),
    "photos": Entry("astronaut.png, chelsea.png and coffee.png", "photos"),
    "treelite": _by_treelite("a small decision forest from Treelite 0.93", "sum"),
    "treelite_classes": _by_treelite("that forest, with a class for each tree", "class"),
    "treelite_float64": _by_treelite("that forest in float64, from Treelite 1.3", "sum", "float64"),
    "xgboost_0.32": _by_xgboost("small forests of each kind", "0.32"),
    "xgboost_0.93": _by_xgboost("small forests of each kind", "0.93"),
    "xgboost_1.3": _by_xgboost("small forests of each kind", "1.3"),
    "xgboost_large": _by_xgboost("two forests of a usual size", "0.93", "large"),
    "onnx_ssd_mobilenet": Entry("the object detector, as ONNX", "onnx_ssd", ("photos",)),
    "onnx_resnet18": Entry("the image classifier, as ONNX", "onnx_resnet18", ("photos",)),
    "onnx_minilm": Entry("the text encoder at 32 tokens, as ONNX", "onnx_minilm"),
    "ssd_mobilenet": _by_us("the detector: VM, generated kernels", "ssd_mobilenet"),
    "ssd_mobilenet_frames": Entry(
        "the detector for RGB frames of any size",
        "framed_detector",
        ("onnx_ssd_mobilenet",),
        _FOR_THIS_MACHINE,
    ),
    "ssd_mobilenet_fleet": Entry(
        "the detector for old and new x86-64 and 64-bit ARM, as one archive",
        "fleet_archive",
        ("onnx_ssd_mobilenet",),
        {"recipes": "x86_64_fp32 x86_64_v3_fp32 aarch64_fp32 aarch64_dotprod_fp32"},
    ),
    "ssd_mobilenet_default": _by_tvm("the detector: VM, TVM's default schedules", "ssd_mobilenet"),
    "ssd_mobilenet_g1": Entry(
        "ssd_mobilenet_default in the layout that libdlr reads", "g1", ("ssd_mobilenet_default",)
    ),
    "ssd_mobilenet_aarch64": _by_tvm(
        "the detector for 64-bit ARM", "ssd_mobilenet", back_end="aarch64"
    ),
    "ssd_mobilenet_armv7": _by_tvm(
        "the detector for 32-bit ARM", "ssd_mobilenet", back_end="armv7"
    ),
    "tensorflow_ssd": Entry(
        "a detector with loops and tensor arrays, as TensorFlow 1 freezes it",
        "tensorflow_ssd",
        requirements=("tensorflow",),
    ),
    "tensorflow_ssd_default": Entry(
        "that detector: VM, TVM's default schedules",
        "from_tensorflow",
        ("tensorflow_ssd",),
        requirements=("tensorflow",),
    ),
    "resnet18": _by_us("the classifier: VM, generated kernels", "resnet18"),
    "resnet18_graph": _by_tvm(
        "the classifier: graph executor, default schedules",
        "resnet18",
        executor="graph",
    ),
    "resnet18_relax": _as_relax("the classifier", "resnet18"),
    "minilm": _by_us("the encoder: VM, generated kernels", "minilm"),
    "minilm_default": _by_tvm("the encoder: VM, TVM's default schedules", "minilm"),
    "minilm_g1": Entry("minilm_default in the layout that libdlr reads", "g1", ("minilm_default",)),
    "minilm_relax": _as_relax("the encoder", "minilm"),
    "onnx_tiny_decoder": Entry("a decoder of one layer, as ONNX", "onnx_tiny_decoder"),
    "tiny_decoder": _by_us("that decoder, with its caches: VM, generated kernels", "tiny_decoder"),
    "onnx_whisper": Entry("the speech recogniser: encoder and decoder, as ONNX", "onnx_whisper"),
    "whisper": Entry(
        "those two: VM, generated kernels", "whisper", ("onnx_whisper",), _FOR_THIS_MACHINE
    ),
    "onnx_smollm2": Entry("the language model, as ONNX", "onnx_smollm2", requirements=("optimum",)),
    "onnx_smollm2_int8": Entry(
        "that model in dynamic int8, as ONNX",
        "onnx_dynamic_int8",
        ("onnx_smollm2",),
        requirements=("torch",),
    ),
    "onnx_smollm2_q4": Entry(
        "that model in 4 bits, as ONNX", "onnx_smollm2_q4", requirements=("genai",)
    ),
    "gguf_smollm2": Entry(
        "that model's weights, for llama.cpp", "gguf_smollm2", requirements=("genai",)
    ),
    "greedy_texts": Entry(
        "what onnxruntime answers to a question and hears in a recording",
        "greedy_texts",
        ("onnx_smollm2", "onnx_whisper"),
        requirements=("optimum",),
    ),
    "smollm2": _language_model("the language model: VM, generated kernels", "smollm2"),
    "smollm2_int8": _language_model("the same in dynamic int8", "smollm2_int8"),
    "smollm2_q4": _language_model("the same in 4 bits", "smollm2_q4"),
    "nvrtc": Entry("NVIDIA's compiler of CUDA source, 12.4", "nvrtc", requirements=("cuda",)),
    "cudart": Entry(
        "CUDA's runtime libraries 12 and 13, for TVM", "cudart", requirements=("cudart",)
    ),
    "libtvm_cuda": Entry(
        "libtvm_runtime.so 0.19.0 with CUDA, built from source",
        "libtvm_cuda",
        ("cudart",),
        requirements=("tvm",),
    ),
    "libtvm_relax_cuda": Entry(
        f"libtvm_runtime_cuda.so {releases.NEWEST}, with what it needs",
        "libtvm_relax_cuda",
        ("libtvm_relax", "cudart"),
        requirements=_NEWEST_TVM,
    ),
    "onnx_mobilenet": Entry("MobileNetV2 with random weights, as ONNX", "onnx_mobilenet"),
    "mobilenet_cuda": _for_cuda("that network for CUDA: VM", "mobilenet", "vm"),
    "mobilenet_graph_cuda": _for_cuda(
        "that network for CUDA: graph executor", "mobilenet", "graph"
    ),
    "mobilenet_relax_cuda": Entry(
        f"that network for CUDA: Relax, from TVM {releases.NEWEST}",
        "relax_for_cuda",
        ("onnx_mobilenet", "nvrtc"),
        requirements=_NEWEST_TVM,
    ),
    "ssd_mobilenet_cuda": _for_cuda("the detector for CUDA: VM", "ssd_mobilenet", "vm"),
}


def _exported(summary: str, network: str) -> Entry:
    return Entry(summary, "onnx_exported", options={"network": network}, requirements=("torch",))


def _published(summary: str, network: str) -> Entry:
    return Entry(summary, "onnx_published", options={"network": network})


def _from_litert(summary: str, network: str, precision: str = "fp32") -> Entry:
    options = {"network": network, "precision": precision}
    return Entry(summary, "onnx_from_litert", options=options, requirements=("tensorflow",))


# The zoo's ONNX models. Each is built as `zoo/onnx_NAME`, and compiled as `zoo/NAME`.
ZOO = {
    "resnet18": _exported("ResNet-18", "resnet18"),
    "mobilenet_v3": _exported("MobileNetV3 large", "mobilenet_v3"),
    "yolo": _exported("a detector like YOLOv8n", "yolo"),
    "yolo_qdq": Entry("yolo in int8", "onnx_qdq", ("zoo/onnx_yolo",), requirements=("torch",)),
    "unet": _exported("a U-Net", "unet"),
    "dinov2": _exported("DINOv2 small", "dinov2"),
    "whisper_encoder": _exported("the encoder of Whisper tiny", "whisper_encoder"),
    "minilm_dynamic": _published("MiniLM at any length", "minilm_dynamic"),
    "minilm_quantized": _published("MiniLM in int8", "minilm_quantized"),
    "ocr_recognizer": _published("PP-OCRv4 at any width", "ocr_recognizer"),
    "lstm": _exported("two LSTM layers at any length", "lstm"),
    "magika": _published("Magika for any number of files", "magika"),
    "mobilenet_v2": _from_litert("MobileNetV2", "mobilenet_v2"),
    "mobilenet_v2_int8": _from_litert("MobileNetV2 in int8", "mobilenet_v2", "int8"),
    "mobilenet_v3_small": _from_litert("MobileNetV3 small", "mobilenet_v3_small"),
    "efficientnet_b0": _from_litert("EfficientNet-B0", "efficientnet_b0"),
}

ENTRIES = {
    **CATALOGUE,
    **{f"zoo/onnx_{name}": source for name, source in ZOO.items()},
    **{
        f"zoo/{name}": Entry(source.summary, "every_case", (f"zoo/onnx_{name}",), _FOR_THIS_MACHINE)
        for name, source in ZOO.items()
    },
    **{
        f"zoo/variants_{name}": Entry(
            source.summary, "variants", (f"zoo/onnx_{name}",), _FOR_THIS_MACHINE
        )
        for name, source in ZOO.items()
    },
}
