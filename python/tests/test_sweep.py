import threading
from pathlib import Path

import joblib
import saltus
from dask.distributed import Client, LocalCluster

OPTIONS = {"dt": 0.05, "library": "off", "steps": 30, "width": 8, "invariants": 1, "seed": range(4)}


def models(table):
    return [Path(path, "model.safetensors").read_bytes() for path in table["path"]]


def test_finished_fits_are_kept_and_a_failure_loses_no_other(swings, tmp_path):
    options = {"dt": 0.05, "out": tmp_path, "n_jobs": 1}
    first = saltus.sweep(swings.states, seed=[0], **options)
    marker = Path(first[0]["path"], "model.safetensors").stat().st_mtime_ns
    table = saltus.sweep(swings.states, seed=[0, "many", 1], **options)
    assert table["vpt"] == [1, None, 1] and "seed" in table[1]["error"]
    assert Path(table[0]["path"], "model.safetensors").stat().st_mtime_ns == marker


def test_a_cluster_that_loses_a_worker_gives_the_local_result(swings, tmp_path):
    local = saltus.sweep(swings.states, out=tmp_path / "local", **OPTIONS)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        killed, is_over = [], threading.Event()

        def kill_a_busy_worker():
            while not killed and not is_over.wait(0.005):
                busy = {address for address, tasks in client.processing().items() if tasks}
                killed.extend([nanny for nanny in cluster.workers.values() if nanny.worker_address in busy][:1])
            for nanny in killed:
                nanny.process.process._process.kill()

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        try:
            remote = saltus.sweep(swings.states, out=tmp_path / "remote", **OPTIONS)
        finally:
            is_over.set()
            killer.join()
    assert killed and models(remote) == models(local) and len(set(models(local))) == 4
