"""A recurrent baseline: an LSTM that is given each row and predicts the change to the next."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

WIDTH = 128
BATCH = 32
Weights = list[jax.Array]
Memory = tuple[jax.Array, jax.Array]


def cell(weights: Weights, memory: Memory, rows: jax.Array) -> tuple[Memory, jax.Array]:
    gates, bias, readout = weights
    forget, admit, show, new = jnp.split(jnp.concatenate([rows, memory[0]], -1) @ gates + bias, 4, -1)
    kept = jax.nn.sigmoid(forget + 1) * memory[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
    shown = jax.nn.sigmoid(show) * jnp.tanh(kept)
    return (shown, kept), rows + shown @ readout


def blank(runs: int) -> Memory:
    return jnp.zeros((runs, WIDTH)), jnp.zeros((runs, WIDTH))


def loss(weights: Weights, runs: jax.Array) -> jax.Array:
    _, predicted = jax.lax.scan(lambda memory, rows: cell(weights, memory, rows), blank(runs.shape[1]), runs[:-1])
    return jnp.mean((predicted - runs[1:]) ** 2)


@jax.jit
def adam(state: list[Weights], runs: jax.Array, rate: float) -> list[Weights]:
    gradient = jax.grad(loss)(state[0], runs)
    means = [0.9 * mean + 0.1 * slope for mean, slope in zip(state[1], gradient)]
    squares = [0.99 * square + 0.01 * slope**2 for square, slope in zip(state[2], gradient)]
    weights = [w - rate * mean / (jnp.sqrt(square) + 1e-8) for w, mean, square in zip(state[0], means, squares)]
    return [weights, means, squares]


def predict(training: NDArray, starts: NDArray, rows: int, seconds: float) -> NDArray:
    """Trains on [run, time, state] for so many seconds, and predicts so many rows from each start."""
    generator, states = np.random.default_rng(0), training.shape[2]
    mean, scale = training.mean((0, 1)), training.std((0, 1))
    runs = ((training - mean) / scale).swapaxes(0, 1).astype(np.float32)
    gates = generator.normal(size=(states + WIDTH, 4 * WIDTH)) / np.sqrt(states + WIDTH)
    weights = [jnp.asarray(gates), jnp.zeros(4 * WIDTH), jnp.zeros((WIDTH, states))]
    state = adam([weights, *([jnp.zeros_like(w) for w in weights] for _ in range(2))], runs[:, :BATCH], 0.0)
    began = time.perf_counter()
    while (done := (time.perf_counter() - began) / seconds) < 1:
        batch = runs[:, generator.integers(runs.shape[1], size=BATCH)]
        state = jax.block_until_ready(adam(state, batch, 5e-3 * (1 - done)))
    memory, path = blank(len(starts)), [jnp.asarray((starts - mean) / scale)]
    for _ in range(rows - 1):
        memory, following = cell(state[0], memory, path[-1])
        path.append(following)
    return np.stack(path, 1) * scale + mean
