"""`compiled.params`: the weights of a graph, by name."""

from collections.abc import Mapping

from dlr_compile._formats.encoding import Piece, Reader, text, u64, vector
from dlr_compile._formats.executable import Constant, read_constant

_MAGIC = u64(0xF7E58D4F05049CB7)


def pieces(weights: Mapping[str, Constant]) -> list[Piece]:
    tensors = (piece for weight in weights.values() for piece in weight.pieces())
    return [_MAGIC, u64(0), vector(text, weights), u64(len(weights)), *tensors]


def parse(data: Piece) -> dict[str, Constant]:
    reader = Reader(data, "compiled.params")
    if (magic := reader.take(8)) != _MAGIC:
        raise reader.error("the magic number of a params file", magic.hex())
    reader.i64()
    names = reader.vector(reader.text)
    tensors = reader.vector(lambda: read_constant(reader))
    reader.finish()
    return dict(zip(names, tensors, strict=True))
