"""What cannot be compiled is refused by node, all at once, with a way out."""

import onnx

from compiler.tests.harness import assert_matches, floats, ints, make_model, node, refusal


def test_every_unsupported_node_is_listed_even_behind_another():
    nodes = [
        node("Mystery", "x", "a", domain="vendor", name="first"),
        node("Relu", "a", "b", name="innocent"),
        node("Riddle", "b", "c", domain="vendor", name="second"),
        node("Cast", "x", "text", to=onnx.TensorProto.STRING, name="third"),
        node("Size", "text", "count", name="bystander"),
        node("CastLike", "count x", "d"),
        node("Gelu", "d", "e", approximate="cubic", name="fourth"),
    ]
    message = refusal(make_model(nodes, {"x": floats(2)}))
    for words in (
        "'first' (vendor.Mystery, opset 1)",
        "'second'",
        "'third' (Cast, opset 21)",
        "'fourth'",
    ):
        assert words in message
    assert message.startswith("4 nodes cannot be compiled")
    assert "extract_model" in message


def test_an_attribute_is_never_passed_over():
    message = refusal(make_model(node("Relu", "x", leak=0.5), {"x": floats(2)}))
    assert "the node that gives 'y' (Relu, opset 21)" in message
    assert "'leak'" in message


def test_what_must_be_constant_is_named():
    message = refusal(make_model(node("ReduceSum", "x axes"), {"x": floats(2, 3), "axes": ints(0)}))
    assert "the input axes is computed by each run, and must be a constant" in message


def test_a_size_that_must_be_fixed_gets_its_option():
    inputs = {"x": floats(2, 3), "shape": ints(3, 2)}
    model = make_model(node("Reshape", "x shape"), inputs, shapes={"shape": ["rank"]})
    assert "--dim rank=SIZE" in refusal(model)


def test_a_model_that_no_input_fits_says_why():
    message = refusal(make_model(node("Add", "a b", name="sum"), {"a": floats(2), "b": floats(3)}))
    assert "'sum' (Add, opset 21)" in message
    assert "cannot broadcast a dimension of 2 with one of 3" in message


def test_the_graph_executor_names_what_it_cannot_run():
    model = make_model(node("NonZero", "x", name="where"), {"x": floats(3, 4) > 0})
    message = refusal(model, executor="graph")
    assert "--executor vm" in message
    assert "'where' (NonZero)" in message


def test_unused_and_constant_nodes_need_no_converter():
    nodes = [
        node("Cast", "w", "text", to=onnx.TensorProto.STRING),
        node("Cast", "text", "back", to=onnx.TensorProto.INT64),
        node("Cast", "x", "unused", to=onnx.TensorProto.STRING),
        node("Add", "x back"),
    ]
    inputs = {"x": ints(1, 2)}
    assert_matches(make_model(nodes, inputs, {"w": ints(30, 40)}, outputs=["y"]), inputs)


def test_nodes_may_come_in_any_order_but_not_in_a_circle():
    inputs = {"x": floats(3)}
    assert_matches(make_model([node("Neg", "a"), node("Exp", "x", "a")], inputs), inputs)
    circle = make_model([node("Add", "x b", "a"), node("Exp", "a", "b")], inputs, outputs=["b"])
    assert "nothing gives its input" in refusal(circle)
