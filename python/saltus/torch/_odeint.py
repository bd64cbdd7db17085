"""torchdiffeq's functions: their arguments, and the choice between compiling and calling back."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from . import _callback
from ._compiled import MOST_STEPS, Call, explain
from ._record import Untraceable
from ._state import Function, SolverError, State, check_tolerances, rising
from ._stepping import CALLBACKS, FIRST_SHARE, Step, Stepper
from ._translate import Form, Trigger

# torchdiffeq's names, and the engine's.
ADAPTIVE = {
    "dopri5": "dopri5",
    "dopri8": "dop853",
    "tsit5": "tsit5",
    "bosh3": "bosh3",
    "fehlberg2": "heun-euler",
    "adaptive_heun": "heun-euler",
    "scipy_solver": "dopri5",
}
FIXED = {name: name for name in ("euler", "midpoint", "heun2", "heun3")}
FIXED |= dict.fromkeys(["rk4", "explicit_adams", "implicit_adams", "fixed_adams"], "rk38")

IGNORED_OPTIONS = {"dtype", "solver", "max_order", "max_iters"}
COMPILED_OPTIONS = IGNORED_OPTIONS | {"first_step", "max_num_steps", "step_size", "grid_constructor"}
ADAPTIVE_OPTIONS = set("first_step max_num_steps min_step max_step step_t jump_t safety ifactor dfactor norm".split())
FIXED_OPTIONS = {"step_size", "grid_constructor", "interp", "perturb", "norm"}
# An event is looked for up to each of these times in turn. A longer one would blunt the solver's sense of a short step.
HORIZONS = (1e6, 1e12, 1e30)
MOST_FIXED_STEPS_TO_EVENT = 100_000
STOP = (Trigger("both", False, 1),)


def _has_callbacks(func: Any) -> bool:
    # A module's own `hasattr` is slow.
    kind, own = type(func), getattr(func, "__dict__", ())
    return any([name in own or hasattr(kind, name) for name in CALLBACKS])


class Problem:
    def __init__(
        self, func: Function, y0: Any, rtol: Any, atol: Any, method: str | None, options: dict[str, Any] | None
    ) -> None:
        name = "dopri5" if method is None else method
        if name not in ADAPTIVE and name not in FIXED:
            raise ValueError(f'Invalid method "{method}". Must be one of {", ".join([*ADAPTIVE, *FIXED])}.')
        self.func, self.state, self.is_fixed = func, State(y0), name in FIXED
        self.method, self.tolerances = FIXED.get(name) or ADAPTIVE[name], (rtol, atol)
        self.options = self.known(name, options) if options else {}
        self.obstacle = None
        if not check_tolerances(rtol, atol) and not self.is_fixed:
            self.obstacle = "a tolerance is no plain number"
        elif not COMPILED_OPTIONS.issuperset(self.options):
            self.obstacle = f"it has the options {sorted(set(self.options) - COMPILED_OPTIONS)}"
        elif _has_callbacks(func):
            self.obstacle = "func has callbacks"

    def known(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        unknown = set(options) - IGNORED_OPTIONS - (FIXED_OPTIONS if self.is_fixed else ADAPTIVE_OPTIONS)
        if unknown:
            warnings.warn(f"{name}: Unexpected arguments {sorted(unknown)}", stacklevel=4)
        defaults = {"interp": "linear", "perturb": False}
        known = {key: value for key, value in options.items() if key not in unknown and value is not None}
        known = {key: value for key, value in known.items() if key not in defaults or value != defaults[key]}
        if known.get("interp", "cubic") != "cubic":
            raise ValueError(f"Unknown interpolation method {known['interp']}; interp is linear or cubic")
        if "step_size" in known and "grid_constructor" in known:
            raise ValueError("step_size and grid_constructor are mutually exclusive arguments.")
        for key in {"step_size", "first_step", "max_step"} & set(known):
            if not float(known[key]) > 0:
                raise ValueError(f"{key} must be positive, not {known[key]}")
        return known

    def stepper(self, sign: float, func: Function | None = None, state: State | None = None) -> Stepper:
        return Stepper(func or self.func, state or self.state, sign, self.method, self.tolerances, self.options)

    def compiled(self, time: float, sign: float, event_fn: Function | None = None) -> Call | None:
        try:
            if self.obstacle:
                raise Untraceable(self.obstacle)
            tolerances = None if self.is_fixed else self.tolerances
            if event_fn is not None:
                return Call(
                    self.state,
                    time,
                    [(self.func, "func"), (event_fn, "")],
                    Form(self.method, tolerances, sign, (None,), STOP),
                )
            # A lone vector is one trajectory, though its elements may happen not to act on each other.
            is_batch = self.state.parts[0].ndim > 1 or self.state.parts[0].numel() > 16
            form = Form(self.method, tolerances, sign, (0, -1, None) if is_batch else (None,))
            return Call(self.state, time, [(self.func, "func")], form)
        except Untraceable as reason:
            explain(reason)
            return None

    def grid(self, t: Tensor, sign: float) -> Tensor:
        """The rising times at which a fixed method's steps end."""
        if "grid_constructor" in self.options:
            grid = self.options["grid_constructor"](self.func, self.state.pack(self.state.parts), t)
            if grid[0] != t[0] or grid[-1] != t[-1]:
                raise ValueError("grid_constructor must give times from the first of t to the last")
            return sign * grid
        if "step_size" not in self.options:
            return sign * t
        t, size = sign * t, self.options["step_size"]
        grid = t[0] + size * torch.arange(
            math.ceil(((t[-1] - t[0]) / size + 1).detach()) - 1, dtype=t.dtype, device=t.device
        )
        return torch.cat([grid[grid < t[-1]], t[-1:]])

    def path(self, t: Tensor, parameters: Iterable[Tensor] | None = None) -> Any:
        """With `parameters`, calling back keeps little memory, and gives gradients to those alone."""
        (times, sign), state = rising(t), self.state
        moves = t.requires_grad and torch.is_grad_enabled()
        if moves and not self.is_fixed:
            return self.path_at_moving_times(t, parameters)
        grid = self.grid(t, sign) if self.is_fixed else None
        ends = times if grid is None else rising(grid)[0]
        self.obstacle = "a fixed method's times need gradients" if moves else self.obstacle
        max_steps = min(self.options.get("max_num_steps", MOST_STEPS) * max(len(times) - 1, 1), 2**62)

        def calling_back(
            stepper: Stepper, times: list[Any], ends: list[Any], parameters: Iterable[Tensor] | None = None
        ) -> Any:
            def steps(y: Tensor) -> Iterator[Step]:
                return (
                    stepper.fixed(iter(ends), y)
                    if self.is_fixed
                    else stepper.adaptive(times[0], times[-1], y, max_steps)
                )

            if parameters is None or not torch.is_grad_enabled():
                return state.split(_callback.path(steps, stepper.y0, times))
            return state.split(
                _callback.Replayed.apply(steps, times, stepper.y0, *[own for own in parameters if own.requires_grad])
            )

        if call := self.compiled(times[0], sign):
            longest = max(map(float.__sub__, ends[1:], ends), default=1.0) * 1.001
            first = (
                longest
                if self.is_fixed
                else float(self.options.get("first_step", FIRST_SHARE * (times[-1] - times[0])))
            )
            call.solve(ends, first, max_steps + len(ends))
            if call.failure is None:
                call.again = lambda func, own: calling_back(self.stepper(sign, func, own), ends, ends)
                outputs = call.outputs()
                return state.pack(outputs if ends == times else [_between(part, ends, times) for part in outputs])
            # A fixed method goes on through numbers that are not finite, as only calling back can.
            if not self.is_fixed:
                raise _failure(call)
        if moves and grid is not None:
            return calling_back(self.stepper(sign), list(sign * t), list(grid))
        return calling_back(self.stepper(sign), times, ends, parameters)

    def path_at_moving_times(self, t: Tensor, parameters: Iterable[Tensor] | None) -> Any:
        """A state moves with its time at the flow's rate, and the start moves against it."""
        state, fixed, delays = self.state, t.detach(), t - t.detach()

        def rates(row: int, parts: Iterable[Tensor]) -> list[Tensor]:
            parts = [part.detach() for part in parts]
            found = state.unpack(self.func(fixed[row].to(parts[0].real), state.pack(parts)), "func")
            return [(rate.detach() * delays[row].to(rate.device)).to(part.dtype) for rate, part in zip(found, parts)]

        self.state = State(state.pack([part - change for part, change in zip(state.parts, rates(0, state.parts))]))
        parts = self.path(fixed, parameters) if state.is_tuple else [self.path(fixed, parameters)]
        changes = zip(*(rates(row, [part[row] for part in parts]) for row in range(len(t))))
        return state.pack([part + torch.stack(own) for part, own in zip(parts, changes)])

    def until_event(self, t0: Tensor, sign: float, event_fn: Function) -> tuple[Tensor, Any]:
        if not isinstance(t0, Tensor) or not t0.is_floating_point():
            raise TypeError(f"t0 must be a tensor of a floating type, not {getattr(t0, 'dtype', type(t0).__name__)}")
        if t0.numel() != 1 or not math.isfinite(start := sign * t0.item()):
            raise ValueError(f"t0 must be one finite time, not {t0}")
        if self.is_fixed and "step_size" not in self.options:
            raise ValueError("a fixed method needs options={'step_size': …} to look for an event")
        self.obstacle = "a fixed method looks for an event" if self.is_fixed else self.obstacle
        max_steps = self.options.get("max_num_steps", MOST_FIXED_STEPS_TO_EVENT if self.is_fixed else MOST_STEPS)
        call = self.compiled(start, sign, event_fn)
        # A start on the event is the event.
        if call and 0 not in call.results[1][0].reshape(-1).tolist():
            for horizon in HORIZONS:
                call.solve(
                    [start, start + horizon + abs(start)],
                    float(self.options.get("first_step", 0.5 * FIRST_SHARE)),
                    max_steps,
                    t0,
                )
                if call.failure:
                    raise _failure(call)
                if call.run.kinds().numel():
                    *parts, time = call.outputs((), t0.dtype)
                    return time.to(t0.device), self.state.pack(parts)
            raise SolverError(f"event_fn does not reach zero within a time of {HORIZONS[-1]}")
        stepper = self.stepper(sign)
        time, end = _callback.until_event(stepper, event_fn, sign * t0.reshape(()), max_steps)
        return (sign * time).to(t0), self.state.split(torch.stack([stepper.y0, end]))

    def solve(self, t: Tensor, event_fn: Function | None, parameters: Iterable[Tensor] | None = None) -> Any:
        if event_fn is None:
            return self.path(t, parameters)
        if len(t) != 2:
            raise ValueError(f"We require len(t) == 2 when in event handling mode, but got len(t)={len(t)}.")
        return self.until_event(t[0], rising(t)[1], event_fn)


def _failure(call: Call) -> SolverError:
    assert call.failure
    reason = call.failure[2].replace("--max-steps", "max_num_steps")
    return SolverError(f"the solution ends at t = {call.sign * call.failure[3]}: {reason}")


def _between(rows: Tensor, grid: list[float], times: list[float]) -> Tensor:
    """Linear interpolation along the first axis."""
    known, wanted = (torch.tensor(own, dtype=torch.float64, device=rows.device) for own in (grid, times))
    after = torch.searchsorted(known, wanted).clamp(min=1)
    shares = (wanted - known[after - 1]) / (known[after] - known[after - 1])
    return torch.lerp(rows[after - 1], rows[after], shares.to(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1)))


def odeint(
    func: Function,
    y0: Any,
    t: Tensor,
    *,
    rtol: Any = 1e-7,
    atol: Any = 1e-9,
    method: str | None = None,
    options: dict[str, Any] | None = None,
    event_fn: Function | None = None,
) -> Any:
    """Solves dy/dt = func(t, y) from `y0` at `t[0]`, and gives y at each of `t`, along a new first axis.

    With `event_fn` it goes on until that is zero, and gives the time and y at the start and there.
    """
    return Problem(func, y0, rtol, atol, method, options).solve(t, event_fn)


def odeint_adjoint(
    func: Function,
    y0: Any,
    t: Tensor,
    *,
    rtol: Any = 1e-7,
    atol: Any = 1e-9,
    method: str | None = None,
    options: dict[str, Any] | None = None,
    event_fn: Function | None = None,
    adjoint_rtol: Any = None,
    adjoint_atol: Any = None,
    adjoint_method: str | None = None,
    adjoint_options: dict[str, Any] | None = None,
    adjoint_params: Iterable[Tensor] | None = None,
) -> Any:
    """As `odeint`, keeping only one state for each step. The gradient is exactly that of the steps that were taken, so
    there is no second solution for the `adjoint_` tolerances, method and options to apply to."""
    if adjoint_params is None:
        if not isinstance(func, torch.nn.Module):
            raise ValueError("func must be an nn.Module, or else adjoint_params must list its parameters")
        adjoint_params = func.parameters()
    return Problem(func, y0, rtol, atol, method, options).solve(t, event_fn, list(adjoint_params))


def odeint_event(
    func: Function,
    y0: Any,
    t0: Tensor,
    *,
    event_fn: Function,
    reverse_time: bool = False,
    odeint_interface: Any = odeint,
    **kwargs: Any,
) -> tuple[Tensor, Any]:
    """Solves until `event_fn` is zero, and gives that time, and y then and at first. Both have gradients, also in the
    parameters that only `event_fn` uses."""
    rtol, atol = kwargs.pop("rtol", 1e-7), kwargs.pop("atol", 1e-9)
    problem = Problem(func, y0, rtol, atol, kwargs.pop("method", None), kwargs.pop("options", None))
    for name in kwargs:
        if odeint_interface is odeint or name not in odeint_adjoint.__annotations__:
            raise TypeError(f"odeint_event() got an unexpected keyword argument {name!r}")
    return problem.until_event(t0, -1.0 if reverse_time else 1.0, event_fn)


@torch.no_grad()
def odeint_dense(
    func: Function,
    y0: Any,
    t0: Any,
    t1: Any,
    *,
    rtol: Any = 1e-7,
    atol: Any = 1e-9,
    method: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[[Any], Any]:
    """Gives y as a function of one time from `t0` to `t1`, with no gradients."""
    problem, ((start, end), sign) = (
        Problem(func, y0, rtol, atol, method, options),
        rising(torch.tensor([float(t0), float(t1)], dtype=torch.float64)),
    )
    if problem.is_fixed:
        raise ValueError(f"method must be one that chooses its steps, not {method}")
    stepper = problem.stepper(sign)
    steps = list(stepper.adaptive(start, end, stepper.y0, MOST_STEPS))

    @torch.no_grad()
    def at(t: Any) -> Any:
        if not start <= sign * float(t) <= end:
            raise ValueError(f"t must be from {float(t0)} to {float(t1)}, not {float(t)}")
        path = _callback.path(lambda _: iter(steps), stepper.y0, [start, sign * float(t)])
        return problem.state.split(path[-1])

    return at
