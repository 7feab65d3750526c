"""Generators for RNN, GRU and LSTM."""

from compiler.tests.properties.draw import generator

_ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu"),
    *("ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"),
)


def _layer(d, operator, gates, functions, **attributes):
    direction = d.pick("forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    width = d.pick(1, 3, 8, 13)
    features = d.form.randint(1, 9)
    # On an empty batch, onnxruntime aborts.
    steps, asked = d.shape(2, 2)
    batch = d.derived(max(asked, 1), asked)
    weights = d.pick(d.real_weight, d.real_weight, d.reals)
    lengths = d.data.integers(-d.is_odd(), steps + 1 + d.is_odd(), batch, "int32")
    inputs = [
        d.reals([steps, batch, features]),
        weights([count, gates * width, features]),
        weights([count, gates * width, width], -0.5, 0.5),
        d.maybe(weights([count, 2 * gates * width])),
        d.maybe(d.tensor([batch], values=lengths)),
        *(d.maybe(d.reals([count, batch, width])) for _ in range(1 + (operator == "LSTM"))),
    ]
    if d.flag():
        if operator == "LSTM":
            inputs.append(d.maybe(weights([count, 3 * width])))
            attributes["input_forget"] = d.flag()
        attributes["clip"] = d.maybe(d.form.uniform(0.3, 2))
        attributes["activations"] = d.maybe(d.form.choices(_ACTIVATIONS, k=count * functions))
        for name in ("activation_alpha", "activation_beta"):
            attributes[name] = [d.form.random() for _ in range(count * functions)]
    outputs = d.form.randint(1, 2 + (operator == "LSTM"))
    d.node(operator, *inputs, outputs=outputs, direction=direction, hidden_size=width, **attributes)


@generator
def rnn(d):
    _layer(d, "RNN", 1, 1)


@generator
def gru(d):
    _layer(d, "GRU", 3, 2, linear_before_reset=d.flag())


@generator
def lstm(d):
    _layer(d, "LSTM", 4, 3)
