"""A phone-class network of the zoo, as `model.tflite` and as what tf2onnx makes of that file."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf2onnx

from compiler.toolkit.cases import Array, write_case

_NETWORKS = {
    "mobilenet_v2": tf.keras.applications.MobileNetV2,
    "mobilenet_v3_small": tf.keras.applications.MobileNetV3Small,
    "efficientnet_b0": tf.keras.applications.EfficientNetB0,
}


def build(folder: Path, network: str, precision: str) -> None:
    tf.keras.utils.set_random_seed(0)
    images = np.random.uniform(0, 255, (4, 224, 224, 3)).astype("float32")
    flatbuffer = folder / "model.tflite"
    flatbuffer.write_bytes(_converted(_settled(network, images), images, precision))
    tf2onnx.convert.from_tflite(str(flatbuffer), opset=17, output_path=str(folder / "model.onnx"))
    write_case(folder, "fixed", [images[:1]], [_run(flatbuffer, images[:1])])


def _settled(name: str, images: Array) -> tf.keras.Model:
    """A seeded network with the statistics of `images`, so that its activations do not die."""
    network = _NETWORKS[name](
        weights=None, input_shape=images.shape[1:], classifier_activation=None
    )
    for layer in network.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    network(images, training=True)
    return network


def _converted(network: tf.keras.Model, images: Array, precision: str) -> bytes:
    function = tf.function(network).get_concrete_function(tf.TensorSpec(images[:1].shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], network)
    if precision == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
    return bytes(converter.convert())


def _run(flatbuffer: Path, image: Array) -> Array:
    interpreter = tf.lite.Interpreter(str(flatbuffer))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
