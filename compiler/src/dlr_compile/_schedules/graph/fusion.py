"""Groups of calls that one kernel computes."""

from collections.abc import Callable

from dlr_compile._schedules.graph.dataflow import Dataflow
from dlr_compile._tvm import relay

# Bounds the size of a kernel, and the depth of the recursion that evaluates its formula.
LARGEST_GROUP = 32


def grow_group(
    flow: Dataflow, seed: relay.Expr, accepts: Callable[[relay.Expr], bool]
) -> list[list[relay.Expr]]:
    """The groups that start at `seed` and have one result, their last node; smallest first.

    Users join in dataflow order, and growth ends at the first that cannot. So nothing that a
    group reads from outside depends on the group.
    """
    members = [seed]
    groups = [[seed]]
    waiting = set(flow.users[seed])
    while waiting and len(members) < LARGEST_GROUP:
        node = min(waiting, key=flow.position.__getitem__)
        if not accepts(node):
            break
        waiting.remove(node)
        members.append(node)
        if not waiting:
            groups.append(list(members))
        waiting |= flow.users[node]
    return groups
