import json
import os
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import saltus


def columns(result):
    runs, rows, _ = result.states.shape
    states = {name: result.states[..., k].ravel() for k, name in enumerate(result.columns)}
    return {"run": np.repeat(np.arange(runs), rows), "t": result.times.ravel()} | states


def test_every_form_of_data_gives_the_commands_model(drops, tmp_path, command):
    table = columns(drops)
    pd.DataFrame(table).to_csv(tmp_path / "drops.csv", index=False)
    want = json.loads(command("fit", "drops.csv", "--json").stdout)
    arrays = {"names": drops.columns, "times": drops.times[0]}
    forms = [(data, {}) for data in (tmp_path / "drops.csv", table, pd.DataFrame(table), pl.DataFrame(table))]
    forms += [(data, arrays) for data in (drops.states, list(drops.states), np.asfortranarray(drops.states))]
    for data, options in forms:
        summary = saltus.fit(data, **options).summary
        assert all(summary[key] == want[key] for key in ("flow", "events", "invariants", "validation"))


def test_a_model_predicts_scores_and_survives_saving(ball, drops, tmp_path):
    ball.save(tmp_path / "ball.fit")
    with pytest.raises(FileExistsError):
        ball.save(tmp_path / "ball.fit")
    for model in ball, saltus.load(tmp_path / "ball.fit"), pickle.loads(pickle.dumps(ball)):
        result = model.predict(drops.states[:, 0], drops.times[0])
        np.testing.assert_allclose(result.states, drops.states, atol=1e-6)
        assert result.status == ["ok"] * 12 and result.events[0][0][0] == pytest.approx(drops.events[0][0][0])
        assert model.summary == ball.summary and "falls through zero" in model._repr_html_()
    assert ball.score(drops.states)["vpt"] == 1
    assert ball.invariants([[1, 2], [2, 0]])[:, 0] == pytest.approx([11.8, 19.6])


def test_a_model_file_is_fitted_and_differentiated(root):
    path = root / "examples/ball.toml"
    data = saltus.simulate(path, until=5, every=0.05, set={"r": 0.6})
    assert saltus.fit(data.states, dt=0.05, model=path).summary["parameters"]["r"]["value"] == pytest.approx(0.6)
    fall = saltus.simulate(path, until=0.5, set={"y": 5}, gradient=True)
    assert fall.details[0]["gradient"]["y"]["g"] == pytest.approx(-0.125)


def test_processes_and_control(root):
    sample = saltus.process.sample(root / "examples/hawkes.toml", window=(0, 1000))
    times = np.array([time for time, _ in sample.events[0]])
    model = saltus.process.fit(times, kind="hawkes")
    alpha = model.summary["parameters"]["alpha"]
    assert abs(alpha["value"] - 0.8) < 3 * alpha["stderr"]
    assert saltus.process.score(model, times)["events"] == len(times) - 1
    policy = saltus.control(root / "examples/hive.toml", deterministic=True, steps=100)
    assert policy.simulate(until=3).events[0][-1][0] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda model: saltus.fit(np.zeros((2, 3, 4, 5)), dt=1), ValueError, "data"),
        (lambda model: saltus.fit(np.full((2, 30, 2), np.nan), dt=1), ValueError, "data"),
        (lambda model: saltus.fit(np.ones((2, 30, 2))), ValueError, "dt"),
        (lambda model: saltus.fit(np.ones((2, 30, 2)), dt=1, sed=1), TypeError, "sed"),
        (lambda model: saltus.fit(np.ones((2, 30, 2)), dt=1, base="rnn"), ValueError, "base"),
        (lambda model: saltus.fit("nowhere.csv"), (OSError, ValueError), "nowhere.csv"),
        (lambda model: model.predict([[1, 2, 3]], [0, 1]), ValueError, "starts"),
        (lambda model: model.predict([[1, np.nan]], [0, 1]), ValueError, "starts"),
        (lambda model: model.predict([[1, 2]], [1, 0]), ValueError, "times"),
        (lambda model: model.predict([[1, 2]], []), ValueError, "times"),
        (lambda model: model.predict([[1, 2]], [0, 1], inputs=[1, 1]), ValueError, "inputs"),
        (lambda model: model.invariants([[1, 2, 3]]), ValueError, "states"),
    ],
)
def test_bad_input_names_its_argument(ball, call, error, words):
    with pytest.raises(error, match=words):
        call(ball)


def test_a_fit_lets_other_threads_run_and_stops_on_ctrl_c(swings):
    def interrupt():
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        saltus.fit(swings.states, dt=0.05, library="off", base="node", steps=100_000_000)
