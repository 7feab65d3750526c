"""Exports XGBoost's and LightGBM's models with onnxmltools, alone or at the end of a pipeline."""

import onnxmltools
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from xgboost import XGBClassifier, XGBModel


def alone(estimator, features):
    is_xgboost = isinstance(estimator, XGBModel)
    convert = onnxmltools.convert_xgboost if is_xgboost else onnxmltools.convert_lightgbm
    return convert(estimator, initial_types=[("input", FloatTensorType([None, features.shape[1]]))])


def in_pipeline(estimator, features):
    """Registers the converters with skl2onnx, as its manual says to."""
    for kind, converter in ((XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm)):
        skl2onnx.update_registered_converter(
            kind,
            kind.__name__,
            calculate_linear_classifier_output_shapes,
            converter,
            options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
        )
    return skl2onnx.to_onnx(estimator, features[:1], target_opset={"": 18, "ai.onnx.ml": 3})
