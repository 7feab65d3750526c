"""Which consecutive layers of a large image run row by row, in one kernel."""

from dlr_compile._codegen.target import Target
from dlr_compile._ir.graph import Node, is_a
from dlr_compile._ir.operations.images import Conv, Pool
from dlr_compile._kernels.images.chain import chain
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._plan.view import View
from dlr_compile._rules.convolutions import ConvolutionStage, winograd_form
from dlr_compile._rules.image_operands import is_better_clipped, likely, likely_elements
from dlr_compile._rules.pools import PoolStage

Stage = ConvolutionStage | PoolStage

# The fewest floats in an image that a chain avoids. Smaller ones stay cached anyway.
SMALLEST_CHAINED = 32768
# The most weights of a dense layer in a chain, which reads them again for each row.
MOST_CHAINED_WEIGHTS = 16384
# The most layers in a chain. It bounds a kernel's code.
MOST_LAYERS = 8
# Writing a float and reading it again takes as long as so many vector instructions, if the image
# stays in the L2 cache and if it does not.
CACHED_COST = 0.5
UNCACHED_COST = 2.5
# The number of threads that chains are cut for. Each repeats a few rows of its neighbour's.
LIKELY_THREADS = 4


def layers_by_rows(context: Context, node: Node) -> Choice | Declined:
    first = _stage_of(context, node)
    if isinstance(first, Declined):
        return first
    stages = _first_chain(context.plan.target, _stages_from(context, first))
    if len(stages) == 1 and not _pads_large_image(first):
        return Declined("it passes on no large image that is cheaper to hold a few rows of")

    def build() -> list[View]:
        layers = [stage.layer(context.plan.target.lanes) for stage in stages]
        return stages[-1].fused.result(
            chain(context.plan, "conv_chain", first.windows.parts(context), layers)
        )

    return Choice([node for stage in stages for node in stage.fused.nodes], build)


def _stage_of(context: Context, node: Node | None) -> Stage | Declined:
    """The layer that starts at a node, if a chain can hold it."""
    stage: Stage | Declined = Declined("it is no convolution or pool")
    if is_a(node, Conv):
        stage = ConvolutionStage.of(context, node)
    elif is_a(node, Pool):
        stage = PoolStage.of(context, node)
    if isinstance(stage, Declined):
        return stage
    windows = stage.windows
    if not windows.can_run_by_rows:
        return Declined("its windows do not move along two axes, or span too many rows")
    if max(map(likely_elements, (windows.image, stage.fused.output))) < SMALLEST_CHAINED:
        return Declined("its images are small")
    if isinstance(stage, PoolStage) or stage.is_depthwise:
        return stage
    if stage.node.operation.groups != 1 or stage.weights.size > MOST_CHAINED_WEIGHTS:
        return Declined("it has groups, or too many weights to read again for each row")
    is_clipped = is_better_clipped(stage.weights.shape[1], windows.axes)
    if is_clipped or not isinstance(winograd_form(context, stage), Declined):
        return Declined("another form of it multiplies less")
    return stage


def _pads_large_image(stage: Stage) -> bool:
    """Whether the stage is dense, and would alone need a padded copy of a large image."""
    is_dense = isinstance(stage, ConvolutionStage) and not stage.is_depthwise
    is_padded = any(axis.is_padded for axis in stage.windows.axes)
    return is_dense and is_padded and likely_elements(stage.windows.image) >= SMALLEST_CHAINED


def _stages_from(context: Context, first: Stage) -> list[Stage]:
    """The layers that could follow in one chain: each is the only reader of a large image."""
    stages = [first]
    # Looking further than one chain reaches lets it end at an image that is small.
    while len(stages) < 2 * MOST_LAYERS:
        image = stages[-1].fused.output
        user = context.flow.only_user(image)
        if user in context.claimed or likely_elements(image) < SMALLEST_CHAINED:
            break
        stage = _stage_of(context, user)
        if isinstance(stage, Declined) or stage.windows.image is not image:
            break
        # Of three or more axes, each layer might take another two for its rows and its pixels.
        if stage.windows.origins != first.windows.origins:
            break
        stages.append(stage)
    return stages


def _first_chain(target: Target, stages: list[Stage]) -> list[Stage]:
    """The first of the chains that the stages are best cut into."""
    # For each start, the least cost of the stages from there, and where their first chain stops.
    best = {len(stages): (0.0, 0)}
    for start in reversed(range(len(stages))):
        stops = range(start + 1, min(start + MOST_LAYERS, len(stages)) + 1)
        best[start] = min((_cost(target, stages[start:n]) + best[n][0], n) for n in stops)
    return stages[: best[0][1]]


def _cost(target: Target, stages: list[Stage]) -> float:
    """The instructions that a chain spends on storing its result, and on rows that it repeats."""
    elements = likely_elements(stages[-1].fused.output)
    cost = elements * (CACHED_COST if elements <= target.l2_floats // 2 else UNCACHED_COST)
    # The rows of the next stage's input that two neighbouring threads both need.
    overlap = 0
    for stage in reversed(stages):
        down = stage.windows.axes[0]
        row = likely_elements(stage.fused.output) / max(1, likely(down.outputs))
        cost += LIKELY_THREADS * overlap * row * stage.terms / target.lanes
        overlap = max(0, (overlap - 1) * down.stride + likely(down.span))
    return cost
