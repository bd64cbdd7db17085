"""What each of PyTorch's operations does to codes. A rule takes the graph, and then the operation's own arguments."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._lanes import Expression, Graph
from ._record import Untraceable, name_of

E = Expression

MOVES = """view reshape flatten unflatten squeeze unsqueeze expand expand_as view_as reshape_as broadcast_to permute
transpose swapaxes movedim t T mT split chunk unbind narrow select index_select flip roll repeat repeat_interleave tile
clone contiguous diagonal""".split()
JOINS = "cat concat concatenate stack hstack vstack column_stack".split()
CONVERSIONS = {"to", "type", "type_as", "float", "double", "cpu", "cuda", "expand_as", "view_as", "reshape_as"}


def _exp(x: E) -> E:
    return x.unary("exp")


def _sigmoid(x: E) -> E:
    return (x * 0.5).unary("tanh") * 0.5 + 0.5


def _softplus(x: E, beta: float = 1, threshold: float = 20) -> E:
    large = x * beta > threshold
    return large.where(x, (_exp(large.where(0, x * beta, True)) + 1).unary("log") / beta, True)


def _leaky_relu(x: E, negative_slope: float = 0.01) -> E:
    return (x > 0).where(x, x * negative_slope, True)


def _elu(x: E, alpha: float = 1) -> E:
    return (x > 0).where(x, (_exp((x > 0).where(0, x, True)) - 1) * alpha, True)


def _gelu(x: E, approximate: str = "none") -> E:
    if approximate != "tanh":
        raise Untraceable("it calls the exact gelu")
    return x * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).unary("tanh") + 1) * 0.5


def _function(name: str) -> Callable[[E], E]:
    return lambda x: x.unary(name)


# Functions of a tensor, and of settings.
UNARY: dict[str, Callable[..., E]] = {
    **{name: _function(name) for name in "neg sqrt exp log sin cos tan tanh".split()},
    **dict.fromkeys(["detach", "data"], _function("frozen")),
    **dict.fromkeys(["invert", "logical_not"], lambda x: 1 - x),
    **dict.fromkeys(["sigmoid", "special_expit"], _sigmoid),
    "abs": lambda x: x.unary("abs") if x.graph.locates else x * ((x > 0) - (x < 0)),
    "sign": lambda x: x.unary("sign") if x.graph.locates else (x > 0) - (x < 0),
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.unary("sqrt"),
    "log1p": lambda x: (x + 1).unary("log"),
    "cosh": lambda x: (_exp(x) + _exp(-x)) * 0.5,
    "sinh": lambda x: x.unary("tanh") * (_exp(x) + _exp(-x)) * 0.5,
    "relu": lambda x: (x > 0).where(x, 0, True),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "mish": lambda x: x * _softplus(x).unary("tanh"),
    "gelu": _gelu,
}


def _add(a: Any, b: Any, alpha: float = 1) -> Any:
    return a + b * alpha


def _subtract(a: Any, b: Any, alpha: float = 1) -> Any:
    return a - b * alpha


# Functions of two operands, either of which may be a number.
SUMS: dict[str, Callable[..., E]] = {
    **dict.fromkeys(["add", "radd"], _add),
    **dict.fromkeys(["sub", "subtract"], _subtract),
    **dict.fromkeys(["mul", "rmul", "multiply"], lambda a, b: a * b),
    **dict.fromkeys(["div", "truediv", "true_divide", "divide"], lambda a, b: a / b),
    **dict.fromkeys(["rdiv", "rtruediv"], lambda a, b: b / a),
    "rsub": lambda a, b: b - a,
    "lt": lambda a, b: a < b,
    "gt": lambda a, b: a > b,
    "le": lambda a, b: 1 - (a > b),
    "ge": lambda a, b: 1 - (a < b),
}
BINARY: dict[str, Callable[..., E]] = SUMS | {
    "pow": lambda a, b: a.binary("pow", b),
    "rpow": lambda a, b: b.binary("pow", a),
    **dict.fromkeys(["maximum", "clamp_min"], lambda a, b: (a < b).where(b, a, True)),
    **dict.fromkeys(["minimum", "clamp_max"], lambda a, b: (b < a).where(b, a, True)),
    **dict.fromkeys(["and", "logical_and"], lambda a, b: a * b * a * b > 0),
    **dict.fromkeys(["or", "logical_or"], lambda a, b: a * a + b * b > 0),
}
ARITHMETIC = set(SUMS)


def _binary(graph: Graph, name: str, a: Any, b: Any) -> Tensor:
    return graph.elementwise(BINARY[name], a, b)


def _sum(
    graph: Graph, x: Any, dim: Any = None, keepdim: bool = False, *, axis: Any = None, keepdims: bool = False
) -> Tensor:
    x, dim = graph.codes(x), axis if dim is None else dim
    if x.ndim == 0:
        return x.clone()
    dims = [own % x.ndim for own in ([dim] if isinstance(dim, int) else dim or range(x.ndim))]
    last = x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
    if last.numel() > graph.lanes * last.shape[-1] ** 2:
        total = graph.elementwise(lambda *terms: sum(terms[1:], terms[0]), *last.unbind(-1))
    else:
        total = graph.along_last(lambda rows: E(graph, {"sum": rows.index}, 1), last)[..., 0]
    return (
        total.reshape([1 if own in dims else length for own, length in enumerate(x.shape)])
        if keepdim or keepdims
        else total
    )


def _mean(graph: Graph, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    total = _sum(graph, x, *args, **kwargs)
    return _binary(graph, "div", total, x.numel() // total.numel())


def _norm(
    graph: Graph, x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, *, ord: Any = None, **unset: Any
) -> Tensor:
    if p not in (2, "fro", None) or ord not in (2, None) or any(unset.values()):
        raise Untraceable("it takes a norm that is not Euclid's")
    # As in PyTorch, the slope at zero is zero.
    root = lambda square: (square > 0).where((square > 0).where(square, 1, True).unary("sqrt"), 0, True)  # noqa: E731
    return graph.elementwise(root, _sum(graph, _binary(graph, "mul", x, x), dim, keepdim))


def _matmul(graph: Graph, a: Tensor, b: Tensor) -> Tensor:
    def is_weight(codes: Tensor) -> bool:
        return codes.ndim <= 2 and bool((graph.decode(codes)[0] < graph.numbers).all())

    a, b = graph.codes(a), graph.codes(b)
    if is_weight(b):
        weight = graph.weight(graph.decode(b.reshape(len(b), -1))[0])
        product = graph.along_last(lambda rows: E(graph, {"product": [rows.index, weight.index]}, weight.width), a)
        return product[..., 0] if b.ndim == 1 else product
    if b.ndim == 1 and is_weight(a):
        return _matmul(graph, b, a.t())
    if is_weight(a) and a.ndim == 2 and (b.ndim > 2 or len(b) != graph.lanes or b.shape[1] == graph.lanes):
        return _matmul(graph, b.mT, a.t()).mT
    if b.ndim == 1:
        return _sum(graph, _binary(graph, "mul", a, b), -1)
    if a.numel() * b.shape[-1] > 4096 * graph.lanes:
        raise Untraceable("it multiplies two large matrices that both vary")
    return _sum(graph, _binary(graph, "mul", a[..., None], b if a.ndim == 1 else b[..., None, :, :]), -2)


def _linear(graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _matmul(graph, x, weight.t())
    return product if bias is None else _binary(graph, "add", product, bias)


def _clamp(graph: Graph, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else _binary(graph, "maximum", x, min)
    return x if max is None else _binary(graph, "minimum", x, max)


def _layer_norm(graph: Graph, x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    dims = list(range(-len(shape), 0))
    centred = _binary(graph, "sub", x, _mean(graph, x, dims, True))
    variance = _mean(graph, _binary(graph, "mul", centred, centred), dims, True)
    operands = centred, variance, 1 if weight is None else weight, 0 if bias is None else bias
    return graph.elementwise(lambda x, variance, w, b: x / (variance + eps).unary("sqrt") * w + b, *operands)


def _dropout(graph: Graph, x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if training and p > 0:
        raise Untraceable("it drops units at random")
    return x


def _plain(index: Any) -> Any:
    if isinstance(index, tuple | list):
        return type(index)(map(_plain, index))
    if isinstance(index, Tensor) and index.dtype is torch.int64:
        raise Untraceable("it indexes by the state")
    return index


def _extreme(name: str) -> Callable[..., Tensor]:
    def rule(graph: Graph, a: Tensor, b: Any = None) -> Tensor:
        if b is None:
            return graph.elementwise(lambda *all: _fold(BINARY[name], all), *a.reshape(-1))
        if not isinstance(b, Tensor):
            raise Untraceable("it looks for the place of an extreme")
        return _binary(graph, name, a, b)

    return rule


def _fold(formula: Callable[..., E], terms: tuple[E, ...]) -> E:
    return terms[0] if len(terms) == 1 else formula(terms[0], _fold(formula, terms[1:]))


def _filled(value: int) -> Callable[..., Tensor]:
    return lambda graph, x, **_: graph.codes(value).expand(x.shape).clone()


def _new(value: int) -> Callable[..., Tensor]:
    return lambda graph, x, *size, **_: x.new_zeros(*size) + graph.codes(value)


OTHERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(CONVERSIONS - set(MOVES), lambda graph, x, *_, **__: x),
    **dict.fromkeys(["matmul", "mm", "mv", "bmm", "dot"], _matmul),
    **dict.fromkeys(["norm", "linalg_norm", "linalg_vector_norm"], _norm),
    **dict.fromkeys(["clamp", "clip"], _clamp),
    **dict.fromkeys(["zeros_like", "empty_like"], _filled(0)),
    "ones_like": _filled(1),
    "full_like": lambda graph, x, fill_value, **_: graph.codes(fill_value).expand(x.shape).clone(),
    "new_zeros": _new(0),
    "new_ones": _new(1),
    "rmatmul": lambda graph, a, b: _matmul(graph, b, a),
    "addmm": lambda graph, bias, a, b: _binary(graph, "add", _matmul(graph, a, b), bias),
    "linear": _linear,
    "layer_norm": _layer_norm,
    "dropout": _dropout,
    "sum": _sum,
    "mean": _mean,
    "max": _extreme("maximum"),
    "min": _extreme("minimum"),
    "where": lambda graph, condition, a, b: graph.elementwise(E.where, condition, a, b),
    "copy": lambda graph, x, source: graph.codes(source),
    "getitem": lambda graph, x, index: x[_plain(index)],
    "setitem": lambda graph, x, index, value: x.__setitem__(_plain(index), graph.codes(value).clone()),
}
RULES = {*MOVES, *JOINS, *UNARY, *BINARY, *OTHERS}


def apply(graph: Graph, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    name, is_in_place = name_of(func)
    is_in_place |= kwargs.pop("inplace", False)
    if name in MOVES:
        return func(*args, **kwargs)
    if name in JOINS:
        return func([graph.codes(part) for part in args[0]], *args[1:], **kwargs)
    if func is Tensor.where:
        args[:2] = args[1], args[0]
    if name in UNARY:
        result = graph.elementwise(lambda x: UNARY[name](x, *args[1:], **kwargs), args[0])
    elif name in BINARY:
        result = graph.elementwise(lambda a, b: BINARY[name](a, b, **kwargs), *args)
    else:
        result = OTHERS[name](graph, *args, **kwargs)
    return args[0].copy_(result) if is_in_place and result is not None else result
