"""Generators for chains of nodes, which the compiler fuses, and for branches and loops."""

from onnx import TensorProto, helper

from compiler.tests.properties.draw import generator


def _step(d, x, shape, earlier):
    """One more node, and the shape of its result. `earlier` has the other values, with theirs."""
    axis = d.form.randrange(len(shape))
    before = shape[:axis]
    after = shape[axis + 1 :]
    match d.pick(*["unary", "binary"] * 2, "reduce", "turn", "cut", "join", "product", "merge"):
        case "unary":
            operator = d.pick("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Softmax")
            return d.node(operator, x, axis=axis if operator == "Softmax" else None), shape
        case "binary":
            alike = [name for name, other in earlier if _broadcasts(other, shape)]
            other = d.pick(*alike, d.reals(d.broadcasting(shape)), d.real_weight([]))
            return d.node(d.pick("Add", "Sub", "Mul", "Max"), *d.form.sample([x, other], 2)), shape
        case "reduce":
            reduced = d.node(d.pick("ReduceSum", "ReduceL1"), x, d.constant([axis]))
            return d.pick((reduced, [*before, 1, *after]), (d.node("Sub", x, reduced), shape))
        case "turn":
            order = d.form.sample(range(len(shape)), len(shape))
            return d.node("Transpose", x, perm=order), [shape[it] for it in order]
        case "cut":
            start, end, step = d.pick((1, 999, 1), (0, -1, 1), (0, 999, 2), (-1, -999, -1))
            cut = d.node("Slice", x, *(d.constant([it]) for it in (start, end, axis, step)))
            length = d.derived(len(range(shape[axis])[start:end:step]), shape[axis])
            return cut, [*before, length, *after]
        case "join":
            extra = d.size()
            parts = d.form.sample([x, d.reals([*before, extra, *after])], 2)
            length = d.derived(shape[axis] + extra, shape[axis], extra)
            return d.node("Concat", *parts, axis=axis), [*before, length, *after]
        case "product":
            width = d.pick(1, 5, 16, 19)
            weights = d.reals if d.is_open(shape[-1]) else d.real_weight
            return d.node("MatMul", x, weights([shape[-1], width], -0.3, 0.3)), [*shape[:-1], width]
    if not after:
        return d.node("Unsqueeze", x, d.constant([axis])), [*before, 1, shape[axis]]
    sizes = d.node("Shape", x)
    own = [d.node("Gather", sizes, d.constant([it])) for it in range(len(shape))]
    own[axis : axis + 2] = [d.node("Mul", *own[axis : axis + 2])]
    merged = d.node("Reshape", x, d.node("Concat", *own, axis=0), allowzero=1)
    return merged, [*before, d.derived(shape[axis] * after[0], shape[axis], after[0]), *after[1:]]


def _broadcasts(shape, target):
    def names(sizes):
        return [getattr(size, "name", size) for size in sizes]

    pairs = zip(names(shape), names(target), strict=False)
    return len(shape) == len(target) and all(own in (1, other) for own, other in pairs)


@generator
def chains(d):
    d.since(18)
    shape = [*d.shape(0, 3), d.size(1, d.pick(5, 40))]
    values = [(d.reals(shape), shape)]
    for _ in range(d.form.randint(3, 10)):
        values.append(_step(d, *d.pick(*values[-2:], values[-1]), values))
    d.margins = {"rtol": 1e-3, "atol": 1e-4}


def _subgraph(d, inputs, build):
    """`inputs` has the type of each, and `build` gives the outputs from their names."""
    outer = d.nodes
    d.nodes = []
    names = [d.name("inner") for _ in inputs]
    outputs = [d.node("Identity", it) for it in build(*names)]
    declared = [
        helper.make_tensor_value_info(name, kind, None if kind == TensorProto.FLOAT else [])
        for name, kind in zip(names, inputs, strict=True)
    ]
    results = [*map(helper.make_empty_tensor_value_info, outputs)]
    graph = helper.make_graph(d.nodes, d.name("graph"), declared, results)
    d.nodes = outer
    return graph


def _changed(d, x, outer, depth):
    """A tensor of the shape of `x` and `outer`, perhaps by way of branches and loops."""
    kinds = ("If", "Loop", "Scan") if depth else ()
    match d.pick(*kinds * 2, "Add", "Mul", "Tanh", "Identity"):
        case "If":
            total = d.node("ReduceSum", x, keepdims=0)
            test = d.pick(d.node("Less", total, d.constant(0.1, "float32")), d.tensor([], "bool"))
            then, otherwise = (
                _subgraph(d, [], lambda: [_changed(d, d.pick(x, outer), outer, depth - 1)])
                for _ in range(2)
            )
            return d.node("If", test, then_branch=then, else_branch=otherwise)
        case "Loop":
            return _loop(d, x, outer, depth - 1)
        case "Scan":
            return _scan(d, x, outer, depth - 1)
        case "Add" | "Mul" as operator:
            return d.node("Tanh", d.node(operator, x, outer))
        case operator:
            return d.node(operator, x)


def _loop(d, x, outer, depth):
    """Its two carried values change places, so that neither may be written where it lies."""

    def body(number, goes_on, first, second):
        stop = d.argument(d.number(0, 4))
        changed = _changed(d, first, d.pick(outer, second), depth)
        return [d.pick(goes_on, d.node("Less", number, stop)), second, changed, first]

    kinds = [TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT, TensorProto.FLOAT]
    steps = d.argument(d.number(1, 4))
    graph = _subgraph(d, kinds, body)
    *carried, _ = d.node("Loop", steps, d.constant(True, "bool"), x, outer, outputs=3, body=graph)
    return d.pick(*carried)


def _scan(d, x, outer, depth):
    def body(state, item):
        return [_changed(d, d.node("Add", state, item), outer, depth), state]

    last, _ = d.node(
        "Scan",
        x,
        d.reals([d.size()]),
        outputs=2,
        body=_subgraph(d, [TensorProto.FLOAT] * 2, body),
        num_scan_inputs=1,
        scan_input_directions=[d.flag()],
        scan_output_directions=[d.flag()],
    )
    return last


@generator
def control_flow(d):
    d.since(9)
    shape = d.shape(1, 2)
    x = d.tensor(shape)
    d.node("Add", _changed(d, x, d.tensor(shape), 2), x)
