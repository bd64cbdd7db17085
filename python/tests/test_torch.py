"""saltus.torch beside torchdiffeq, exact solutions and finite differences."""

import math
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
import torchdiffeq
from saltus.torch import CallbackWarning, Event, SolverError, odeint, odeint_adjoint, odeint_dense, odeint_event, solve
from torch import nn

TIGHT = {"rtol": 1e-9, "atol": 1e-11}


@pytest.fixture(autouse=True)
def doubles():
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", CallbackWarning)
        yield


@pytest.fixture
def may_call_back(doubles):
    warnings.simplefilter("ignore", CallbackWarning)


@pytest.fixture(params=["compiled", "called back"])
def way(request):
    """Wraps a function so that it takes one way or the other."""
    if request.param == "compiled":
        return lambda func: func
    warnings.simplefilter("ignore", CallbackWarning)
    return lambda func: lambda t, y: (t.item(), func(t, y))[1]


class Field(nn.Module):
    def __init__(self, states=3, width=16):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(states, width), nn.Tanh(), nn.Linear(width, states))
        self.drive = nn.Parameter(torch.tensor(0.7))

    def forward(self, t, y):
        return self.net(y) + self.drive * torch.sin(t)


def leaves(value):
    return [value] if isinstance(value, torch.Tensor) else [leaf for part in value for leaf in leaves(part)]


def values_and_gradients(result, inputs):
    outputs = leaves(result)
    loss = sum((output * torch.arange(output.numel()).reshape(output.shape).cos()).sum() for output in outputs)
    return outputs + list(torch.autograd.grad(loss, inputs, allow_unused=True, materialize_grads=True))


def assert_agree(run, inputs, tolerance=1e-6, ours=odeint, theirs=torchdiffeq.odeint):
    found, wanted = (values_and_gradients(run(solver), inputs) for solver in (ours, theirs))
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "method, options, tolerance",
    [
        *[(name, None, 1e-13) for name in ("euler", "midpoint", "heun2", "heun3", "rk4")],
        ("rk4", {"step_size": 0.13}, 1e-13),
        ("midpoint", {"grid_constructor": lambda f, y, t: torch.linspace(t[0], t[-1], 9)}, 1e-13),
        ("implicit_adams", {"step_size": 0.01}, 1e-5),
        ("dopri5", {"first_step": 0.1}, 1e-6),
        ("dopri8", None, 1e-4),
        ("bosh3", None, 1e-4),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_methods_agree_with_torchdiffeq(way, method, options, tolerance, sign):
    field, y0, t = Field(), torch.randn(4, 3, requires_grad=True), sign * torch.tensor([0.1, 0.3, 0.35, 1.2])
    tolerances = TIGHT if method != "bosh3" else {}

    def run(solver):
        return solver(way(field), y0, t, method=method, options=options, **tolerances)

    assert_agree(run, [y0, *field.parameters()], tolerance)


@pytest.mark.parametrize("method", ["adaptive_heun", "fehlberg2", "scipy_solver", "explicit_adams", "tsit5"])
def test_the_other_methods_reach_the_exact_solution(way, method):
    t = torch.linspace(0, 1, 21)
    found = odeint(way(lambda t, y: -y), torch.ones(1), t, method=method, rtol=1e-5, atol=1e-7)
    torch.testing.assert_close(found[:, 0], torch.exp(-t), rtol=1e-4, atol=0)


def filled_in(t, y):
    rate = torch.zeros(y.shape)
    rate[:, 0] = y[:, 1]
    rate[:, 1:] = -y[:, :2].sin()
    rate[:, 2] *= t
    return rate


CONTEXT, MATRIX = (
    torch.linspace(-1, 1, 15).double().reshape(5, 3),
    torch.linspace(-1, 1, 9).double().reshape(3, 3).cos(),
)
FIELDS = {
    "filled in": filled_in,
    "own data for each": lambda t, y: CONTEXT * y.flip(1) - y**3 + torch.ones(5, 1) * t,
    "time as an input": lambda t, y: torch.cat([y[:, 1:], t.expand(5, 1)], 1) @ MATRIX,
    "matrix on the left": lambda t, y: (MATRIX @ y.T).T.tanh(),
    "coupled batch": lambda t, y: y.mean(0, keepdim=True) - y,
    "norms": lambda t, y: -y / y.norm(dim=-1, keepdim=True) ** 0.5 + F.layer_norm(y, (3,)) * y.sum(1)[:, None].cos(),
    "activations": lambda t, y: F.elu(y) - F.softplus(y) + F.silu(y).roll(1, 1) * torch.sigmoid(y) - F.leaky_relu(y),
    "branches": lambda t, y: torch.where(y > 9, y, -y.abs().clamp(max=5)) + F.gelu(y, approximate="tanh"),
    "unbound": lambda t, y: torch.stack([a * b for a, b in zip(y.unbind(-1), y[:, [1, 2, 0]].cos().unbind(1))], -1),
    "outer product": lambda t, y: -torch.bmm(y[:, :, None] @ y[:, None, :], y.tanh()[:, :, None]).squeeze(-1) / 4,
    "detached": lambda t, y: -y * y.detach().cosh() + 2 ** (-t) - 1 / (2 + y.square()),
}


@pytest.mark.parametrize("name", FIELDS)
def test_operations_are_compiled(name):
    y0, t = torch.randn(5, 3, requires_grad=True), torch.linspace(0, 0.5, 6)
    inputs = [y0, CONTEXT.requires_grad_(), MATRIX.requires_grad_()]
    assert_agree(lambda solver: solver(FIELDS[name], y0, t, method="rk4"), inputs, 1e-12)


def test_tuple_states_and_times_have_gradients(way):
    k, t = torch.tensor(2.0, requires_grad=True), torch.tensor([0.2, 0.5, 1.5], requires_grad=True)
    y0 = torch.randn(2, 2, requires_grad=True), torch.tensor(0.3, requires_grad=True)
    field = way(lambda t, y: (y[1] * t - k * y[0], y[0].sum()))
    assert_agree(lambda solver: solver(field, y0, t, **TIGHT), [*y0, k, t])
    assert torch.autograd.gradcheck(lambda a, b, _, t: odeint(field, (a, b), t, **TIGHT), (*y0, k, t))


@pytest.mark.usefixtures("may_call_back")
@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "euler", "options": {"step_size": 0.2, "interp": "cubic", "perturb": True}},
        {"method": "rk4"},
        {"options": {"jump_t": torch.tensor([0.5]).double(), "max_step": 0.3, "norm": lambda y: y[0].abs().max()}}
        | TIGHT,
        {"rtol": (1e-9, 1e-10), "atol": (1e-11, 1e-12), "options": {"step_t": torch.tensor([0.5]).double()}},
    ],
)
def test_options_that_call_back(keywords):
    y0, t = (torch.ones(2, requires_grad=True), torch.ones(1)), torch.tensor([0.0, 0.45, 0.9], requires_grad=True)

    def field(t, y):
        return (-y[0] * (1 + (t > 0.5)), y[0][:1])

    assert_agree(lambda solver: solver(field, y0, t, **keywords), [y0[0]], 1e-5)


def test_single_precision_and_the_adjoint(way):
    field, y0, t = (
        Field(width=64).float(),
        torch.randn(40, 3).float().requires_grad_(),
        torch.linspace(0, 1, 30).float(),
    )

    def ours(func, *args):
        return odeint_adjoint(way(func), *args, adjoint_params=func.parameters())

    assert_agree(lambda solver: solver(field, y0, t), [y0, *field.parameters()], 2e-3, ours, torchdiffeq.odeint_adjoint)


def test_second_derivatives(way):
    k, y0 = torch.tensor(0.5, requires_grad=True), torch.tensor([1.0, 2.0], requires_grad=True)
    assert torch.autograd.gradgradcheck(
        lambda y, k: odeint(way(lambda t, y: -(k**2) * y.sin() * k), y, torch.tensor([0.0, 1.0]), **TIGHT), (y0, k)
    )


def test_the_gradient_at_an_equilibrium_is_right(way):
    y0 = torch.zeros(1, requires_grad=True)
    odeint(way(lambda t, y: -y), y0, torch.tensor([0.0, 10.0]))[-1].backward()
    assert y0.grad.item() == pytest.approx(math.exp(-10), rel=1e-3)


def test_no_trace_is_stale():
    class Changing(nn.Module):
        rate, power, is_on = 1.0, 1, True

        def forward(self, t, y):
            return -self.rate * y**self.power if self.is_on else torch.zeros_like(y)

    field, end = Changing(), lambda: odeint(field, torch.ones(1), torch.tensor([0.0, 1.0]), **TIGHT)[-1].item()
    for name, value, exact in [
        ("rate", 1.0, math.exp(-1)),
        ("rate", 2.0, math.exp(-2)),
        ("power", 2, 1 / 3),
        ("is_on", False, 1),
    ]:
        setattr(field, name, value)
        assert end() == pytest.approx(exact)


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, slope: 2 * slope)


def divergence(t, y):
    with torch.enable_grad():
        y = y.requires_grad_()
        return -torch.autograd.grad(y.pow(4).sum(), y, create_graph=True)[0]


@pytest.mark.parametrize(
    "field",
    [
        lambda t, y: -y if y[0] > 0.5 else y,
        lambda t, y: -y * float(y.detach().numpy()[0]),
        lambda t, y: -Doubled.apply(y),
        lambda t, y: -y[y > 0] * math.cos(t),
        divergence,
    ],
)
def test_what_cannot_be_traced_is_called_back(field):
    y0 = torch.tensor([1.0, 2.0], requires_grad=True)
    with pytest.warns(CallbackWarning):
        assert_agree(lambda solver: solver(field, y0, torch.linspace(0, 0.3, 9), method="rk4"), [y0], 1e-12)


@pytest.mark.parametrize(
    "read",
    [
        lambda t, y: torch.tensor(t),
        lambda t, y: torch.full((1,), t),
        lambda t, y: y.new_tensor([t]),
        lambda t, y: y.new_full((1,), t),
        lambda t, y: torch.autograd.Variable(y)[:1],
    ],
)
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_a_value_read_by_a_constructor_is_not_frozen(read, monkeypatch):
    monkeypatch.setattr("saltus.torch._compiled._programs", {})

    def field(t, y):
        return torch.cat([torch.ones(1), 0 * y[1:] + torch.relu(read(t, y) - 1)])

    with pytest.warns(CallbackWarning):
        assert odeint(field, torch.zeros(2), torch.tensor([0.0, 2.0]))[1, 1].item() == pytest.approx(0.5, 1e-5)


def test_a_rare_draw_or_a_kept_tensor_is_called_back():
    kept = []
    for field in lambda t, y: y * (random.random() < 2), lambda t, y: (kept.append(y * y), y)[1]:
        with pytest.warns(CallbackWarning, match="random|keeps"):
            odeint(field, torch.ones(1), torch.tensor([0.0, 1.0]))


@pytest.mark.parametrize("end", [2.0, -2.0])
def test_a_dense_solution(end):
    at = odeint_dense(lambda t, y: -y, torch.ones(2), torch.tensor(0.0), torch.tensor(end))
    for t in 0.0, 0.37 * end, end:
        assert at(torch.tensor(t)).tolist() == pytest.approx([math.exp(-t)] * 2, 1e-6)


def test_a_random_function_is_not_frozen():
    with pytest.warns(CallbackWarning, match="same values twice"):
        path = odeint(lambda t, y: 0 * y + torch.randn(1), torch.zeros(1), torch.arange(50.0), method="euler")
    assert path.diff(dim=0).std() > 0.5


@pytest.mark.parametrize("reverse_time", [False, True])
def test_an_event_has_gradients_in_everything(way, reverse_time):
    def impact(height, gravity, floor, t0):
        field, y0 = way(lambda t, y: (y[1], -gravity + 0 * t)), (height, torch.zeros(()))
        return odeint_event(field, y0, t0, event_fn=lambda t, y: y[0] - floor, reverse_time=reverse_time, **TIGHT)

    inputs = [torch.tensor(value, requires_grad=True) for value in (5.0, 9.8, 0.1, 2.0)]
    time, (heights, _) = impact(*inputs)
    assert time.item() == pytest.approx(1 if reverse_time else 3) and heights.tolist() == pytest.approx([5, 0.1])
    assert torch.autograd.gradcheck(lambda *values: leaves(impact(*values)), inputs)


@pytest.mark.usefixtures("may_call_back")
@pytest.mark.parametrize("keywords", [TIGHT, {"method": "rk4", "options": {"step_size": 0.01, "interp": "cubic"}}])
def test_events_agree_with_torchdiffeq(way, keywords):
    field, y0, t0 = Field(), torch.zeros(3, requires_grad=True), torch.tensor(0.0)

    def run(solver):
        return solver(way(field), y0, t0, event_fn=lambda t, y: torch.stack([y.square().sum() - 1, t - 50]), **keywords)

    assert_agree(run, [y0, *field.parameters()], 1e-5, odeint_event, torchdiffeq.odeint_event)
    time, path = odeint_event(way(field), y0, t0, event_fn=lambda t, y: y[0], **keywords)
    assert time == 0 and path.shape == (2, 3)


def test_each_ball_of_a_batch_has_its_own_bounces(way):
    def bounce(heights, gravity, restitutions):
        def update(t, y):
            y[:, 1] *= -restitutions
            return y

        field = way(lambda t, y: torch.stack([y[:, 1], -gravity.expand(3)], 1))
        y0, event = torch.stack([heights, torch.zeros(3)], 1), Event(lambda t, y: y[:, 0], update, "falling", stop=3)
        return solve(field, y0, torch.tensor([0.0, 1.1, 1.2, 3.0]), events=[event], **TIGHT)

    inputs = [torch.tensor(value, requires_grad=True) for value in ([1.0, 4.0, 30.0], 9.8, [0.5, 0.6, 0.7])]
    found, first = bounce(*inputs), (2 * inputs[0] / 9.8).sqrt()
    assert found.status == ["stopped", "stopped", "ok"] and found.event_kinds[2].tolist() == [0, -1, -1]
    torch.testing.assert_close(found.end_times[:2], (first * (1 + 2 * inputs[2] + 2 * inputs[2] ** 2))[:2])

    def outputs(*values):
        solution = bounce(*values)
        return solution.states, solution.end_times, solution.event_times.nan_to_num()

    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True)


def test_a_batch_keeps_its_invariants_and_survives_one_failure():
    y0, t = torch.randn(9, 2), torch.linspace(0, 100, 5)
    spring, energy = lambda t, y: torch.stack([y[:, 1], -y[:, 0]], 1), lambda y: y.square().sum(-1)
    drifts = [
        (energy(solve(spring, y0, t, invariants=kept, rtol=1e-4).states) - energy(y0)).abs().max()
        for kept in (None, energy)
    ]
    assert drifts[0] > 1e-4 and drifts[1] < 1e-12
    starts = torch.tensor([[1.0], [-1.0]])
    assert solve(lambda t, y: y**2, starts, t, strict=False).status == ["blow-up", "ok"]
    with pytest.raises(SolverError, match="trajectory 0"):
        solve(lambda t, y: y**2, starts, t)


def test_bad_input_names_its_argument(way):
    field, y0, t = way(lambda t, y: -y), torch.ones(2), torch.tensor([0.0, 1.0])
    for error, name, call in [
        (ValueError, "y0", lambda: odeint(field, y0 * math.nan, t)),
        (TypeError, "y0", lambda: odeint(field, [1.0], t)),
        (ValueError, "t must", lambda: odeint(field, y0, torch.tensor([0.0, 2.0, 1.0]))),
        (TypeError, "t must", lambda: odeint(field, y0, torch.arange(3))),
        (ValueError, "method", lambda: odeint(field, y0, t, method="rk5")),
        (ValueError, "rtol", lambda: odeint(field, y0, t, rtol=-1)),
        (ValueError, "func", lambda: odeint(way(lambda t, y: torch.cat([y, y])), y0, t)),
        (TypeError, "rtoll", lambda: odeint_event(field, y0, t[0], event_fn=field, rtoll=1)),
        (SolverError, "ends at t", lambda: odeint(way(lambda t, y: y**2), y0, 2 * t)),
        (SolverError, "max_num_steps", lambda: odeint(field, y0, 99 * t, options={"max_num_steps": 3})),
        (ZeroDivisionError, "division", lambda: odeint(way(lambda t, y: 1 / 0), y0, t)),
    ]:
        with pytest.raises(error, match=name):
            call()
