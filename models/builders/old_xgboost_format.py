"""Rewrites a binary model from XGBoost 2 in the form of 0.90, which every old Treelite reads.

The wheels of XGBoost's own old releases are over 100 MB each.
"""

import math
import struct

_MAGIC = b"binf"
# The sizes in bytes of the file's records, and the offsets of fields within them.
_LEARNER = 136
_LEARNER_COUNTS = 4
_LEARNER_VERSION = 20
_BOOSTER = 160
_BOOSTER_FEATURES = 8
_BOOSTER_CLASSES = 24
_TREE = 148
_TREE_NODE_COUNT = 4
_TREE_LEAF_VECTOR_SIZE = 20
_NODE_AND_STATISTICS = 36


def rewrite(model: bytearray, is_logistic: bool) -> bytes:
    saved = model.removeprefix(_MAGIC)
    # Until 1.0 a file had no version, and its bias was a margin and not a probability.
    struct.pack_into("<II", saved, _LEARNER_VERSION, 0, 0)
    if is_logistic:
        (bias,) = struct.unpack_from("<f", saved)
        struct.pack_into("<f", saved, 0, math.log(bias / (1 - bias)))
    offset = _LEARNER
    for _ in ("the objective's name", "the booster's name"):
        offset += 8 + struct.unpack_from("<Q", saved, offset)[0]
    (trees,) = struct.unpack_from("<i", saved, offset)
    # The booster repeated the learner's numbers of features and classes.
    features, classes = struct.unpack_from("<ii", saved, _LEARNER_COUNTS)
    struct.pack_into("<i", saved, offset + _BOOSTER_FEATURES, features)
    struct.pack_into("<i", saved, offset + _BOOSTER_CLASSES, max(classes, 1))
    offset += _BOOSTER
    for _ in range(trees):
        # From 2.0 a plain leaf counts as a vector of one, which Treelite would try to read.
        struct.pack_into("<i", saved, offset + _TREE_LEAF_VECTOR_SIZE, 0)
        (nodes,) = struct.unpack_from("<i", saved, offset + _TREE_NODE_COUNT)
        offset += _TREE + nodes * _NODE_AND_STATISTICS
    return bytes(saved)
