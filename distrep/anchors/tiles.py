"""The vector steps of the integer search, which numba would not find by itself.

Each is written as LLVM IR, and is called from a kernel like any function.
Only the dot instruction is specific to a CPU: LLVM splits wider vectors to fit the registers.
"""

from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from distrep.anchors.dot import DOT, shuffle
from distrep.simd import call

PANEL = 64  # scores tested at once, one for each bit of a mask
KEYS = 8  # keys moved at once by an insertion
FEW = 8  # the largest k for `bound_few`

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def operation(returns: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(builder, ...)` callable from kernels: arrays arrive as pointers, ints as i64."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            arguments = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        return intrinsic(wraps(emit)(lambda _, *kinds: (returns(*kinds), generate)))

    return decorate


@operation(types.void)
def score_tile(
    builder: ir.IRBuilder,
    words: ir.Value,
    starts: ir.Value,
    column: ir.Value,
    queries: ir.Value,
    members: ir.Value,
    depth: ir.Value,
    bounds: ir.Value,
    kept: ir.Value,
    scores: ir.Value,
    firsts: ir.Value,
    stride: ir.Value,
) -> None:
    """Score the anchors from `column` on: starts[c] + queries[members[r]] . anchor c.

    `words` holds the anchors as (tiles, depth, columns). If row r has a score <= `bounds[r]`, it
    joins the `kept[r]` scores in that row of `scores`, and `column` joins that row of `firsts`.
    """
    lanes, rows, columns = DOT.lanes, range(DOT.rows), range(0, DOT.columns, DOT.lanes)
    first = {c: _load(builder, builder.gep(starts, [column]), _I64(c), lanes) for c in columns}
    sums = {(r, c): cgutils.alloca_once_value(builder, first[c]) for r in rows for c in columns}
    query_rows = [
        builder.gep(queries, [builder.mul(builder.load(builder.gep(members, [_I64(r)])), depth)])
        for r in rows
    ]
    words = builder.gep(words, [builder.mul(column, depth)])
    with cgutils.for_range(builder, depth) as loop:
        layer = builder.gep(words, [builder.mul(loop.index, _I64(DOT.columns))])
        anchors = {c: _load(builder, layer, _I64(c), lanes) for c in columns}
        for r in rows:
            word = _splat(builder, builder.load(builder.gep(query_rows[r], [loop.index])), lanes)
            for c in columns:
                total = DOT.emit(builder, builder.load(sums[r, c]), word, anchors[c])
                builder.store(total, sums[r, c])
    totals = [[builder.load(sums[r, c]) for c in columns] for r in rows]
    passes = []
    for r in rows:
        bound = _splat(builder, builder.load(builder.gep(bounds, [_I64(r)])), lanes)
        passes.append(builder.icmp_signed("<=", reduce(partial(_min, builder), totals[r]), bound))
    # Most tiles of a large search are of no use to any query, and storing them would slow it.
    with builder.if_then(_any(builder, reduce(builder.or_, passes))):
        for r in rows:
            end = builder.gep(kept, [_I64(r)])
            at = builder.add(builder.mul(_I64(r), stride), builder.load(end))
            for c, total in zip(columns, totals[r], strict=True):
                _store(builder, total, builder.gep(scores, [at]), _I64(c))
            builder.store(column, builder.gep(firsts, [builder.udiv(at, _I64(DOT.columns))]))
            step = builder.mul(builder.zext(_any(builder, passes[r]), _I64), _I64(DOT.columns))
            builder.store(builder.add(builder.load(end), step), end)


def _any(builder: ir.IRBuilder, lanes: ir.Value) -> ir.Value:
    return call(builder, f"llvm.vector.reduce.or.v{lanes.type.count}i1", ir.IntType(1), lanes)


@operation(types.int64)
def mask_at_most(builder: ir.IRBuilder, scores: ir.Value, bound: ir.Value) -> ir.Value:
    """A bit for each of a panel's scores, set if it is <= bound."""
    bounds = _splat(builder, builder.trunc(bound, _I32), PANEL)
    passed = builder.icmp_signed("<=", _load(builder, scores, _I64(0), PANEL), bounds)
    return builder.bitcast(passed, _I64)


@operation(types.int64)
def count_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    """The number of a mask's set bits."""
    return builder.ctpop(mask)


@operation(types.int64)
def least_score(builder: ir.IRBuilder, scores: ir.Value, size: ir.Value) -> ir.Value:
    """The least of some whole panels of scores."""
    return _reduce(builder, "smin", builder.load(_minima(builder, scores, size, 2 * FEW)))


def _minima(builder: ir.IRBuilder, scores: ir.Value, size: ir.Value, groups: int) -> ir.Value:
    """The address of a vector with the least of each group of scores. They are dealt in turn."""
    least = cgutils.alloca_once_value(builder, _load(builder, scores, _I64(0), groups))
    with cgutils.for_range_slice(builder, _I64(0), size, _I64(PANEL)) as (column, _):
        panel = builder.gep(scores, [column])
        parts = [_load(builder, panel, _I64(at), groups) for at in range(0, PANEL, groups)]
        builder.store(reduce(partial(_min, builder), [*parts, builder.load(least)]), least)
    return least


def _bound_from_groups(groups: int) -> Callable[..., Any]:
    def bound(builder: ir.IRBuilder, scores: ir.Value, size: ir.Value, k: ir.Value) -> ir.Value:
        """A value that k scores do not exceed: the k-th least of the minima of groups of them."""
        least = _minima(builder, scores, size, groups)
        minima = builder.load(least)
        ranks = cgutils.alloca_once_value(builder, minima.type(None))
        with cgutils.for_range(builder, _I64(groups)) as loop:
            one = builder.load(builder.gep(builder.bitcast(least, scores.type), [loop.index]))
            above = builder.icmp_signed(">", minima, _splat(builder, one, groups))
            builder.store(builder.add(builder.load(ranks), builder.zext(above, minima.type)), ranks)
        limit = _splat(builder, builder.trunc(k, _I32), groups)
        among_k = builder.icmp_signed("<", builder.load(ranks), limit)
        kept = builder.select(among_k, minima, minima.type([-(2**31)] * groups))
        return _reduce(builder, "smax", kept)

    return operation(types.int64)(bound)


# More groups give a tighter bound, at a cost that grows with their square.
bound_few = _bound_from_groups(2 * FEW)
bound_many = _bound_from_groups(PANEL)


@operation(types.void)
def insert_sorted(builder: ir.IRBuilder, keys: ir.Value, count: ir.Value, key: ir.Value) -> None:
    """Insert `key` among `count` ascending keys, a multiple of KEYS, and drop the last.

    Each key becomes the median of itself, its predecessor and the new key.
    """
    new = _splat(builder, key, KEYS)
    previous = cgutils.alloca_once_value(builder, new)
    with cgutils.for_range_slice(builder, _I64(0), count, _I64(KEYS)) as (at, _):
        old = _load(builder, keys, at, KEYS)
        raised = builder.select(builder.icmp_signed(">", old, new), old, new)
        moved = shuffle(builder, builder.load(previous), raised, [*range(KEYS - 1, 2 * KEYS - 1)])
        _store(builder, _min(builder, old, moved), keys, at)
        builder.store(raised, previous)


def _reduce(builder: ir.IRBuilder, how: str, scores: ir.Value) -> ir.Value:
    name = f"llvm.vector.reduce.{how}.v{scores.type.count}i32"
    return builder.sext(call(builder, name, _I32, scores), _I64)


def _address(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, lanes: int) -> ir.Value:
    vector = ir.VectorType(array.type.pointee, lanes)
    return builder.bitcast(builder.gep(array, [at]), vector.as_pointer())


def _load(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, lanes: int) -> ir.Value:
    return builder.load(_address(builder, array, at, lanes), align=4)


def _store(builder: ir.IRBuilder, vector: ir.Value, array: ir.Value, at: ir.Value) -> None:
    builder.store(vector, _address(builder, array, at, vector.type.count), align=4)


def _splat(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return shuffle(builder, single, single, [0] * lanes)


def _min(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", left, right), left, right)
