"""Who uses what in a typed Relay function."""

from collections import defaultdict

from dlr_compile._schedules.view import Shape
from dlr_compile._tvm import relay, tvm


def operator_name(expr: relay.Expr) -> str:
    is_operator_call = isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op)
    return str(expr.op.name) if is_operator_call else ""


def static_shape(expr: relay.Expr, dtype: str = "float32") -> Shape:
    """The shape of a tensor of this type; empty if it is a scalar, dynamic, or holds nothing."""
    kind = expr.checked_type
    if not isinstance(kind, relay.TensorType) or kind.dtype != dtype:
        return ()
    if not all(isinstance(size, tvm.tir.IntImm) and size.value > 0 for size in kind.shape):
        return ()
    return integers(kind.shape)


def integers(values: list[tvm.tir.IntImm]) -> Shape:
    return tuple(int(value) for value in values)


def scalar_value(expr: relay.Expr) -> float | None:
    """The value of a constant with one element."""
    if isinstance(expr, relay.Constant) and all(size == 1 for size in expr.data.shape):
        return float(expr.data.numpy().item())
    return None


def operands(expr: relay.Expr) -> list[relay.Expr]:
    if isinstance(expr, relay.Call):
        return [*expr.args] if operator_name(expr) else [expr.op, *expr.args]
    if isinstance(expr, relay.Tuple):
        return list(expr.fields)
    if isinstance(expr, relay.TupleGetItem):
        return [expr.tuple_value]
    if isinstance(expr, relay.Let):
        return [expr.value, expr.body]
    if isinstance(expr, relay.If):
        return [expr.cond, expr.true_branch, expr.false_branch]
    if isinstance(expr, relay.Function):
        return [expr.body]
    return []


class Dataflow:
    def __init__(self, function: relay.Function) -> None:
        # Operands come before their users.
        self.nodes: list[relay.Expr] = []
        relay.analysis.post_order_visit(function, self.nodes.append)
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.users: dict[relay.Expr, set[relay.Expr]] = defaultdict(set)
        for node in self.nodes:
            for operand in operands(node):
                self.users[operand].add(node)

    @property
    def is_complete(self) -> bool:
        """False if some node has uses that `operands` does not see, or is fused already."""
        unseen = (relay.Match, relay.RefCreate, relay.RefRead, relay.RefWrite)
        functions = (node for node in self.nodes if isinstance(node, relay.Function))
        fused = any(f.attrs and "Primitive" in f.attrs for f in functions)
        return not fused and not any(isinstance(node, unseen) for node in self.nodes)

    def only_user(self, node: relay.Expr) -> relay.Expr | None:
        users = self.users[node]
        return next(iter(users)) if len(users) == 1 else None
