"""Each CPU's integer dot instruction, and the tile of scores that fits in its registers.

Every instruction has one shape: each 32-bit lane holds a word of a few small integers, and the
lane's sum grows by the dot product of a query's word and an anchor's word. None saturates, so all
give the same sums. (AVX2's byte product, vpmaddubsw, does saturate: hence 16-bit elements there.)
"""

from dataclasses import dataclass

import numpy as np
from llvmlite import binding, ir
from numba.core.registry import cpu_target

from distrep.simd import call


@dataclass(frozen=True)
class Dot:
    """A dot instruction, and how to feed it."""

    name: str
    features: set[str]  # LLVM's names for what the CPU must have
    intrinsic: str | None  # None leaves the choice of instructions to LLVM
    element: type[np.signedinteger]
    lanes: int  # sums in a register
    vectors: int  # registers of anchors across a tile
    rows: int = 6  # queries down a tile
    query_shift: int = 0  # 128 where the instruction takes the query's bytes as signed

    @property
    def group(self) -> int:
        """Dimensions in a word."""
        return 4 // np.dtype(self.element).itemsize

    @property
    def columns(self) -> int:
        """Anchors across a tile."""
        return self.lanes * self.vectors

    def emit(
        self, builder: ir.IRBuilder, sums: ir.Value, query: ir.Value, anchors: ir.Value
    ) -> ir.Value:
        """Add the lanes' dot products to `sums`. All three are vectors of 32-bit words."""
        elements = ir.VectorType(ir.IntType(32 // self.group), self.lanes * self.group)
        factors = [builder.bitcast(words, elements) for words in (query, anchors)]
        if self.intrinsic is None:
            return builder.add(sums, _pair_products(builder, *factors))
        if self.element is np.int16:
            return builder.add(sums, call(builder, self.intrinsic, sums.type, *factors))
        return call(builder, self.intrinsic, sums.type, sums, *factors)


_AVX2 = {"avx", "avx2"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw"}

# Fastest first. A tile takes rows x vectors registers, and leaves a few for its operands.
DOTS = (
    Dot("avx512-vnni", _AVX512 | {"avx512vnni"}, "llvm.x86.avx512.vpdpbusd.512", np.int8, 16, 4),
    Dot("avx-vnni", _AVX2 | {"avxvnni"}, "llvm.x86.avx512.vpdpbusd.256", np.int8, 8, 2),
    Dot("avx512", _AVX512, "llvm.x86.avx512.pmaddw.d.512", np.int16, 16, 4),
    Dot("avx2", _AVX2, "llvm.x86.avx2.pmadd.wd", np.int16, 8, 2),
    Dot(
        "neon-dotprod",
        {"neon", "dotprod"},
        "llvm.aarch64.neon.sdot.v4i32.v16i8",
        np.int8,
        4,
        4,
        query_shift=128,
    ),
    Dot("neon", {"neon"}, None, np.int16, 4, 4, rows=4),
    Dot("portable", set(), None, np.int16, 4, 2, rows=4),
)


_SUM_OF_BYTE_PRODUCTS = """
define i32 @probe(<16 x i8> %a, <16 x i8> %b) {
    %x = sext <16 x i8> %a to <16 x i32>
    %y = sext <16 x i8> %b to <16 x i32>
    %products = mul <16 x i32> %x, %y
    %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
    ret i32 %sum
}
"""


def target_features(triple: str, cpu: str, flags: str) -> set[str]:
    """The features that LLVM uses for a target."""
    if not triple.startswith(("aarch64", "arm64")):
        return {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    # On Arm, dotprod follows from the CPU's name and is missing from the host's flags.
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, flags)
    assembly = machine.emit_assembly(binding.parse_assembly(_SUM_OF_BYTE_PRODUCTS))
    return {"neon", "dotprod"} if "sdot" in assembly else {"neon"}


def fastest_dot(features: set[str]) -> Dot:
    """The best instruction of a CPU with these features."""
    return next(dot for dot in DOTS if dot.features <= features)


def shuffle(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, picks: list[int]) -> ir.Value:
    """Pick lanes from two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _pair_products(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    count = left.type.count
    wide = ir.VectorType(ir.IntType(32), count)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (shuffle(builder, products, products, [*range(i, count, 2)]) for i in (0, 1))
    return builder.add(even, odd)


# The target that numba compiles for, which also keys its cache on disk.
TARGET = cpu_target.target_context.codegen().magic_tuple()
DOT = fastest_dot(target_features(*TARGET))
