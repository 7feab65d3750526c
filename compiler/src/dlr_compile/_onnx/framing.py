"""Rewrites an ONNX model so that some of its inputs take a camera's frames."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import TensorProto, helper

from dlr_compile._dtypes import FLOATS
from dlr_compile._errors import CompileError
from dlr_compile._frames.fitting import ATTRIBUTE, DOMAIN, OPERATOR, Fitting
from dlr_compile._frames.options import Frames, colour_of
from dlr_compile._onnx.convert import declared_shape, true_inputs
from dlr_compile._operators.call import dtype_name

# The axis of the channels in each layout.
_CHANNEL_AXES = {"nchw": 1, "nhwc": 3}


def fittings_for(model: onnx.ModelProto, frames: Mapping[str, Frames]) -> list[Fitting]:
    """Completes each input's options from what the network declares of that input."""
    inputs = {value.name: value for value in true_inputs(model)} if frames else {}
    if unknown := [name for name in frames if name not in inputs]:
        raise CompileError(
            f"--frames names no input: expected {' or '.join(map(repr, inputs))}, "
            f"found {unknown[0]!r}"
        )
    return [_fitting(value, frames[name]) for name, value in inputs.items() if name in frames]


def _fitting(value: onnx.ValueInfoProto, options: Frames) -> Fitting:
    name = value.name
    shape = declared_shape(value)
    layout = _layout(name, shape, options.layout)
    sides = [size for axis, size in enumerate(shape) if axis not in (0, _CHANNEL_AXES[layout])]
    if opened := [f"--dim {size}=SIZE" for size in sides if isinstance(size, str)]:
        raise CompileError(
            f"frames are fitted to one size, but input {name!r} is {shape}; "
            f"add {' '.join(dict.fromkeys(opened))}"
        )
    if 0 in sides:
        raise CompileError(f"expected input {name!r} to have pixels, found {shape}")
    channels = "L" if shape[_CHANNEL_AXES[layout]] == 1 else options.channel_order.upper()

    def by_channel(option: str) -> tuple[float, ...]:
        colour = colour_of(option, getattr(options, option))
        if channels == "L" and len(set(colour)) > 1:
            raise CompileError(
                f"expected one {option} for input {name!r}, which has one channel, found three"
            )
        return colour[:1] if channels == "L" else tuple(colour["RGB".index(it)] for it in channels)

    mean, std = by_channel("mean"), by_channel("std")
    dtype = dtype_name(value.type.tensor_type.elem_type)
    if dtype not in (*FLOATS, "uint8"):
        raise CompileError(f"expected input {name!r} to hold floats or uint8, found {dtype}")
    if dtype == "uint8" and ({*mean}, {*std}) != ({0}, {1}):
        raise CompileError(
            f"input {name!r} holds uint8, so the network takes pixel values as they are; "
            "leave out --mean and --std"
        )
    return Fitting(
        input=name,
        pixels=options.pixels,
        colour_matrix=options.colour_matrix,
        colour_range=options.colour_range,
        padded=bool(options.padded),
        fit=options.fit,
        antialias=bool(options.antialias),
        height=int(sides[0]),
        width=int(sides[1]),
        channels=channels,
        layout=layout,
        dtype=dtype,
        mean=mean,
        std=std,
        fill=tuple(map(int, by_channel("fill"))),
    )


def _layout(name: str, shape: Sequence[int | str], given: str | None) -> str:
    layouts = [given] if given else [*_CHANNEL_AXES]
    fitting = [it for it in layouts if len(shape) == 4 and shape[_CHANNEL_AXES[it]] in (1, 3)]
    if not fitting:
        may_be_open = len(shape) == 4 and any(
            isinstance(shape[_CHANNEL_AXES[it]], str) for it in layouts
        )
        way_out = "; if its channels are open, fix them with --dim" if may_be_open else ""
        raise CompileError(
            f"expected input {name!r} to be images of 1 or 3 channels, as {' or '.join(layouts)}, "
            f"found {list(shape)}{way_out}"
        )
    if len(fitting) > 1:
        raise CompileError(
            f"the channels of input {name!r} may be either axis 1 or 3 of {list(shape)}; "
            "add --layout nchw or --layout nhwc"
        )
    return fitting[0]


def with_frames(model: onnx.ModelProto, fittings: Sequence[Fitting]) -> onnx.ModelProto:
    """The model with a node before each of those inputs. New inputs and outputs come last."""
    if not fittings:
        return model
    framed = onnx.ModelProto()
    framed.CopyFrom(model)
    framed.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    for fitting in fittings:
        _insert_node(framed.graph, fitting)
    return framed


def _insert_node(graph: onnx.GraphProto, fitting: Fitting) -> None:
    name = fitting.input
    inputs = [name, fitting.size_input] if fitting.padded else [name]
    outputs = [f"{name}_fitted", fitting.region_output]
    taken = {it.name for it in (*graph.input, *graph.initializer)}
    taken.update(it for node in graph.node for it in node.output)
    if clashes := [it for it in (*inputs[1:], *outputs) if it in taken]:
        raise CompileError(
            f"--frames needs the name {clashes[0]!r}, which the model has already; rename that"
        )
    _rename_uses(graph, name, outputs[0])
    node = helper.make_node(OPERATOR, inputs, outputs, f"{fitting.pixels} frames", domain=DOMAIN)
    node.attribute.append(helper.make_attribute(ATTRIBUTE, fitting.to_json()))
    graph.node.insert(0, node)

    tensor = next(it for it in graph.input if it.name == name).type.tensor_type
    tensor.elem_type = TensorProto.UINT8
    del tensor.shape.dim[1:]
    for axis in ("rows", "row_bytes" if fitting.padded else "columns"):
        tensor.shape.dim.add(dim_param=f"{name}.{axis}")
    if fitting.padded:
        graph.input.append(helper.make_tensor_value_info(inputs[1], TensorProto.INT64, [2]))
    elif fitting.pixel_format.pixel_bytes > 1:
        tensor.shape.dim.add(dim_value=fitting.pixel_format.pixel_bytes)
    graph.output.append(helper.make_tensor_value_info(outputs[1], TensorProto.FLOAT, [6]))


def _rename_uses(graph: onnx.GraphProto, old: str, new: str) -> None:
    for value in (*graph.output, *graph.value_info):
        if value.name == old:
            value.name = new
    for node in graph.node:
        node.input[:] = [new if it == old else it for it in node.input]
        for inner in (it.g for it in node.attribute if it.HasField("g")):
            if all(it.name != old for it in (*inner.input, *inner.initializer)):
                _rename_uses(inner, old, new)
