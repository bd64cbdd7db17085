"""saltus.torch on a card beside itself on the CPU. With no card, an emulator takes tensors that are on the CPU."""

import contextlib
import copy
import warnings

import pytest
import torch
from saltus.torch import CallbackWarning, Event, SolverError, _compiled, odeint, odeint_event, solve
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_card = pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA card")


@pytest.fixture(autouse=True)
def compiled_doubles():
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", CallbackWarning)
        yield


@contextlib.contextmanager
def on_card():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_compiled, "CARDS", {DEVICE})
        patch.setattr(_compiled, "_programs", {})
        yield
        assert all(isinstance(program, _compiled.CardProgram) for program in _compiled._programs.values())


def assert_agree(run, *inputs, tolerance=1e-7):
    """`run` takes tensors and modules, and gives a list of tensors."""

    def results(device):
        own = [copy.deepcopy(value).to(device) for value in inputs]
        leaves = [p for v in own for p in (v.parameters() if isinstance(v, nn.Module) else [v.requires_grad_()])]
        outputs = run(*own)
        assert all(output.device.type == device for output in outputs)
        waves = [torch.arange(out.numel(), device=device).reshape(out.shape).cos() for out in outputs]
        loss = sum((out.nan_to_num() * wave).sum() for out, wave in zip(outputs, waves) if out.is_floating_point())
        return [*outputs, *torch.autograd.grad(loss, leaves)]

    with on_card():
        found = results(DEVICE)
    torch.testing.assert_close(
        found, results("cpu"), rtol=tolerance, atol=tolerance, equal_nan=True, check_device=False
    )


@pytest.mark.parametrize(
    "dtype, options, tolerance",
    [
        (torch.float64, {}, 1e-7),
        (torch.float32, {"rtol": 1e-5, "atol": 1e-5}, 1e-3),
        (torch.float64, {"method": "rk4", "options": {"step_size": 0.17}}, 1e-10),
    ],
)
def test_a_batch_of_networks(dtype, options, tolerance):
    net = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 3)).to(dtype)

    def run(net, y0):
        return [odeint(lambda t, y: net(y) + 0.3 * t.sin(), y0, torch.linspace(0, 1, 5).to(y0.device), **options)]

    assert_agree(run, net, torch.randn(11, 3, dtype=dtype), tolerance=tolerance)


def test_a_tuple_with_its_batch_last_and_a_rate_for_each_trajectory_backwards_in_time():
    def run(q, v, rates):
        return odeint(lambda t, y: (y[1], -rates * y[0].flip(0)), (q, v), torch.tensor([1.0, 0.4, -1.0]))

    assert_agree(run, torch.randn(2, 7), torch.randn(2, 7), 1 + torch.rand(7))


def fall(t, y):
    return torch.stack([y[..., 1], torch.full_like(y[..., 1], -9.8)], -1)


def test_events_of_a_batch():
    def run(starts, restitution):
        bounce = Event(
            lambda t, y: y[:, 0], lambda t, y: torch.stack([y[:, 0], -restitution * y[:, 1]], 1), "falling", 20
        )
        solution = solve(fall, starts, torch.linspace(0, 7, 4), events=bounce)
        assert set(solution.status) == {"ok", "stopped"}
        return [solution.states, solution.end_times, solution.event_times, solution.event_kinds]

    assert_agree(run, torch.stack([torch.linspace(0.1, 4, 40), torch.zeros(40)], 1), torch.tensor(0.95))


def test_one_event_with_a_moving_start():
    def run(start, floor, t0):
        return odeint_event(fall, start, t0, event_fn=lambda t, y: y[0] - floor * t)

    assert_agree(run, torch.tensor([5.0, 1.0]), torch.tensor(0.3), torch.tensor(0.5))


def test_failures_are_named():
    with on_card():
        with pytest.raises(SolverError, match="trajectory 1 ends at t = 0.5"):
            solve(lambda t, y: y * y, torch.tensor([[0.1], [2.0]], device=DEVICE), torch.tensor([0.0, 1.0]))
        with pytest.raises(ValueError, match="y0 must be finite"):
            solve(lambda t, y: y * y, torch.tensor([[0.1], [torch.nan]], device=DEVICE), torch.tensor([0.0, 1.0]))


@needs_card
def test_no_state_goes_through_the_host():
    net, starts = nn.Sequential(nn.Linear(2, 40), nn.Tanh(), nn.Linear(40, 2)).cuda(), torch.randn(500, 2).cuda()

    def run():
        odeint(lambda t, y: net(y), starts, torch.linspace(0, 1, 5)).sum().backward()

    run()
    # This makes an error of every wait of PyTorch's for the card, and so of every copy to the host.
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_card
def test_another_stream_and_a_default_device():
    with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        starts = torch.rand(4096, 4096).sum(1, keepdim=True).requires_grad_()
        ends = odeint(lambda t, y: -y, starts, torch.tensor([0.0, 1.0]))[1]
        ends.sum().backward()
        torch.testing.assert_close(
            [ends, starts.grad], [starts / torch.e, torch.full_like(starts, 1 / torch.e)], rtol=1e-6, atol=0
        )


@needs_card
def test_random_numbers_on_a_card_are_called_back():
    with pytest.raises(CallbackWarning, match="random"):
        odeint(lambda t, y: y * torch.rand(2, device="cuda"), torch.ones(2).cuda(), torch.tensor([0.0, 1.0]))
