"""Half-precision weights and arithmetic, behind float32 inputs and outputs."""

from dlr_compile._tvm import relay, tvm


def to_half_precision(module: tvm.IRModule) -> tvm.IRModule:
    """TVM keeps the operators that it knows to be sensitive, such as softmax, in float32."""
    passes = [
        relay.transform.InferType(),
        relay.transform.SimplifyInference(),
        relay.transform.FoldConstant(),
        # Folds batch normalisation into the weights while they still have full precision.
        relay.transform.FoldScaleAxis(),
        relay.transform.ToMixedPrecision("float16", missing_op_mode=2),
    ]
    config = {"relay.ToMixedPrecision.keep_orig_output_dtype": True}
    with tvm.transform.PassContext(opt_level=3, config=config):
        return tvm.transform.Sequential(passes)(module)
