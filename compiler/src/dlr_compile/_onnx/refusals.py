"""The nodes that cannot be compiled, gathered so that the user hears of all at once."""

from dataclasses import dataclass

from dlr_compile._errors import CompileError
from dlr_compile._ir.graph import InvalidError, UnsupportedError
from dlr_compile._sizes.polynomial import NotFixedError, symbols_in

# Nodes that are refused for one reason are named up to this number, and then counted.
_MOST_NAMED = 20
_CUT = "cut the model there with onnx.utils.extract_model and do that step in the app"
_WAYS_OUT = {
    "ZipMap": f"dlr has no maps, and replaces only one that is the model's output; {_CUT}",
    **dict.fromkeys(("CastMap", "DictVectorizer"), f"dlr has no maps; {_CUT}"),
    **dict.fromkeys(
        ("CategoryMapper", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"),
        f"dlr has no tensors of strings; {_CUT}",
    ),
    **dict.fromkeys(
        ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"),
        "dlr does not search for tokens; compile the decoder alone, and call it from the app",
    ),
}


@dataclass(frozen=True)
class Refusal:
    node: str
    operator: str
    opset: int
    reason: str


class RefusedError(CompileError):
    def __init__(self, refusals: list[Refusal]) -> None:
        self.refusals = list(dict.fromkeys(refusals))
        groups: dict[tuple[str, int, str], list[str]] = {}
        for refusal in self.refusals:
            groups.setdefault((refusal.operator, refusal.opset, refusal.reason), []).append(
                refusal.node
            )
        count = len(self.refusals)
        noun = "node" if count == 1 else "nodes"
        lines = [f"{count} {noun} cannot be compiled:"]
        for (operator, opset, reason), nodes in groups.items():
            more = f" and {len(nodes) - _MOST_NAMED} more" if len(nodes) > _MOST_NAMED else ""
            lines += [
                f"  {', '.join(nodes[:_MOST_NAMED])}{more} ({operator}, opset {opset})",
                f"    {reason}",
            ]
        super().__init__("\n".join(lines))


def without_converter(operator: str, is_standard: bool) -> str:
    kind = "this operator" if is_standard else "this operator, which ONNX does not define"
    usual = f"dlr cannot compile {kind}; export the model with others in its place, or {_CUT}"
    return _WAYS_OUT.get(operator, usual)


def reason_for(error: Exception, open_dimensions: list[str]) -> str:
    if isinstance(error, NotFixedError):
        names = [symbol.name for symbol in symbols_in(error.size)]
        if all(name in open_dimensions for name in names):
            options = " ".join(f"--dim {name}=SIZE" for name in names)
            return f"it needs a fixed size where it has {error.size}; add {options}"
        return "it needs a fixed size where it has one that comes from data; make that a constant"
    if isinstance(error, InvalidError):
        return f"{error}; no input can make it work, so check the export and any --dim"
    if isinstance(error, UnsupportedError):
        has_advice = ";" in str(error)
        return str(error) if has_advice else f"{error}; replace the node before exporting"
    return (
        f"its inputs or attributes have a form that the compiler does not know ({error}); check "
        "the model with onnx.checker, or replace the node before exporting"
    )
