"""AVX-512's integer instructions in plain LLVM, after Intel's pseudocode, to run them on AVX2."""

import re


def _vector(count, bits):
    return f"<{count} x i{bits}>"


def _picks(lanes):
    return f"{_vector(len(lanes), 32)} <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def _dot(bits, terms, left, start="zeroinitializer"):
    """Lines that leave in `%sum` the sums of each `terms` neighbouring products, as int32."""
    count = 512 // bits
    wide = _vector(count, 32)
    sums = _vector(count // terms, 32)
    lines = [
        f"%x = {left} {_vector(count, bits)} %a to {wide}",
        f"%y = sext {_vector(count, bits)} %b to {wide}",
        f"%products = mul {wide} %x, %y",
    ]
    for term in range(terms):
        picks = _picks(range(term, count, terms))
        total = "%sum" if term == terms - 1 else f"%sum{term}"
        lines.append(f"%term{term} = shufflevector {wide} %products, {wide} poison, {picks}")
        lines.append(f"{total} = add {sums} {start}, %term{term}")
        start = total
    return lines


def _shuffle():
    lines = ["%part0 = add <64 x i8> %a, zeroinitializer"]
    for lane in range(64):
        lines += [
            f"%index{lane} = extractelement <64 x i8> %b, i32 {lane}",
            f"%low{lane} = and i8 %index{lane}, 15",
            f"%place{lane} = or i8 %low{lane}, {lane & 48}",
            f"%entry{lane} = extractelement <64 x i8> %a, i8 %place{lane}",
            f"%part{lane + 1} = insertelement <64 x i8> %part{lane}, i8 %entry{lane}, i32 {lane}",
        ]
    lines.append("%negative = icmp slt <64 x i8> %b, zeroinitializer")
    choice = "select <64 x i1> %negative, <64 x i8> zeroinitializer, <64 x i8> %part64"
    return [*lines, f"%sum = {choice}"]


def _pack(bits, low, high):
    """Lines that saturate `%a` and `%b` to half their width, taking 128 bits of each in turn."""
    count = 512 // bits
    wide = _vector(2 * count, bits)
    part = count // 4
    lanes = [
        n + side + i for n in range(0, count, part) for side in (0, count) for i in range(part)
    ]
    half = _vector(count, bits)
    return [
        f"%both = shufflevector {half} %a, {half} %b, {_picks(lanes)}",
        f"%raised = call {wide} @llvm.smax({wide} %both, {wide} splat (i{bits} {low}))",
        f"%inside = call {wide} @llvm.smin({wide} %raised, {wide} splat (i{bits} {high}))",
        f"%sum = trunc {wide} %inside to {_vector(2 * count, bits // 2)}",
    ]


# The conversion takes each half on AVX2. It ignores its mask and its mode of rounding.
_FLOATS = "<16 x float> %x, <16 x float> poison"
_CONVERSION = [
    *(
        line
        for n in (0, 8)
        for line in (
            f"%in{n} = shufflevector {_FLOATS}, {_picks(range(n, n + 8))}",
            f"%out{n} = call <8 x i32> @llvm.x86.avx.cvt.ps2dq.256(<8 x float> %in{n})",
        )
    ),
    f"%sum = shufflevector <8 x i32> %out0, <8 x i32> %out8, {_picks(range(16))}",
]
_SATURATED = [
    *(line.replace("%sum ", "%exact ") for line in _dot(8, 2, "zext")),
    "%raised = call <32 x i32> @llvm.smax(<32 x i32> %exact, <32 x i32> splat (i32 -32768))",
    "%inside = call <32 x i32> @llvm.smin(<32 x i32> %raised, <32 x i32> splat (i32 32767))",
    "%sum = trunc <32 x i32> %inside to <32 x i16>",
]
_BODIES = {
    "vpdpbusd": _dot(8, 4, "zext", "%total"),
    "vpdpwssd": _dot(16, 2, "sext", "%total"),
    "pmaddw.d": _dot(16, 2, "sext"),
    "pmaddubs.w": _SATURATED,
    "packssdw": _pack(32, -32768, 32767),
    "packsswb": _pack(16, -128, 127),
    "packuswb": _pack(16, 0, 255),
    "mask.cvtps2dq": _CONVERSION,
    "pshuf.b": _shuffle(),
}
_DECLARATION = re.compile(r"declare (<.*>) @llvm\.x86\.avx512\.(\S+)\.512\((.*)\)")


def _definition(match):
    result, name, kinds = match.groups()
    pairs = zip(reversed(kinds.split(", ")), ("%b", "%a", "%total", "%x"), strict=False)
    parameters = ", ".join(reversed([f"{kind} {name}" for kind, name in pairs]))
    header = f"define internal {result} @portable.{name}.512({parameters}) noinline {{"
    return "\n".join([header, *_BODIES[name], f"ret {result} %sum", "}"])


def portable(module):
    return _DECLARATION.sub(_definition, module).replace("@llvm.x86.avx512.", "@portable.")
