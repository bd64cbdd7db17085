import numpy as np
import onnxruntime
import pytest
import saltus
from scipy.integrate import solve_ivp


def exported(model, folder):
    model.export(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def evaluate(output, states):
        states = np.atleast_2d(np.asarray(states, float))
        return session.run([output], {"t": np.zeros(len(states)), "state": states})[0]

    return evaluate


@pytest.mark.parametrize(
    "options",
    [{}, {"library": "off", "invariants": 1, "projection": "continuous"}, {"base": "hnn", "projection": "none"}],
)
def test_the_flow_and_the_invariants_agree_with_predict(swings, tmp_path, options):
    model = saltus.fit(swings.states, dt=0.05, **({"steps": 20, "width": 8} | options if options else {}))
    evaluate, starts = exported(model, tmp_path), swings.states[:, 0]
    solved = solve_ivp(lambda _, state: evaluate("flow", state)[0], (0, 0.5), starts[0], rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(solved.y[:, -1], model.predict(starts[0], [0, 0.5]).states[0, -1], atol=1e-4)
    if model.summary["invariants"]:
        np.testing.assert_allclose(evaluate("invariants", starts), model.invariants(starts), atol=1e-9)


@pytest.mark.parametrize("name", ["events", "event-networks"])
def test_guards_and_updates_agree_with_predict(root, tmp_path, name):
    model = saltus.load(root / f"crates/saltus/tests/fixtures/v2-{name}.safetensors")
    evaluate, time = exported(model, tmp_path), model.predict([5, 0], [0, 1.5]).events[0][0][0]
    _, before, after = model.predict([5, 0], [0, time - 1e-7, time + 1e-7]).states[0]
    assert abs(evaluate("guards", before)[0, 0]) < 1e-4 < abs(evaluate("guards", [5, 0])[0, 0])
    np.testing.assert_allclose(evaluate("update1", before)[0], after, atol=1e-4)
