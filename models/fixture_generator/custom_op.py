"""Puts a kernel of our own into a Relay program."""

from collections.abc import Callable, Sequence

import tvm
from tvm import relay, te
from tvm.relay.op import op as registry


def custom_op(
    name: str,
    arguments: Sequence[relay.Expr],
    result: relay.TensorType,
    compute: Callable[..., te.Tensor],
) -> relay.Call:
    """Call a new operator that is never fused. `compute` gets one tensor for each argument."""

    def strategy(*_call: object) -> registry.OpStrategy:
        choices = registry.OpStrategy()
        choices.add_implementation(
            lambda _attributes, tensors, _type: [compute(*tensors)],
            lambda _attributes, results, _target: te.create_schedule(results[0].op),
            name=name,
        )
        return choices

    registry.register(name)
    operator = registry.get(name)
    operator.set_num_inputs(len(arguments))
    operator.set_attrs_type_key("DictAttrs")
    operator.add_type_rel(name, lambda _types, _attributes: result)
    registry.register_pattern(name, registry.OpPattern.OPAQUE)
    registry.register_stateful(name, False)
    generic = tvm.target.override_native_generic_func(f"{name}_strategy")
    registry.register_strategy(name, generic(strategy))
    return relay.Call(operator, arguments)
