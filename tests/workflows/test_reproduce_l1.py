import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from itl_gym.workflows import reproduce_l1 as workflow
from itl_gym.workflows.l1_grids import PAPER, UNREGULARISED
from itl_gym.workflows.l1_sparse import irrelevant_run

TINY = workflow.Protocol(
    sizes=(100,), runs=1, constrained_sizes=(), constrained_runs=0, bounce_runs=1, irrelevant=(4, 16)
)


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder, calls = tmp_path_factory.mktemp("l1"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workflow, "QUICK", TINY)
        tables = workflow.reproduce_l1(folder, jobs=1, progress=lambda *call: calls.append(call))
    return folder, tables, calls


def test_it_writes_every_file_and_reports_progress(reproduced):
    folder, tables, calls = reproduced
    assert (len(list(folder.glob("*.csv"))), len(list(folder.glob("*.png")))) == (6, 5)
    assert all(len(table) for table in tables.values())
    assert calls == [(done, len(calls)) for done in range(1, len(calls) + 1)]


def test_the_bound_holds_and_log_loss_gaps_are_divergences(reproduced):
    bounds = pd.read_csv(reproduced[0] / "bounds.csv")
    assert len(bounds) == 2 * 2 * 3 * 4
    assert (bounds.regret.abs() <= bounds.bound).all()
    assert np.allclose(bounds.policy_loss_gap, bounds.policy_kl, rtol=0, atol=1e-10)
    assert np.allclose(bounds.transition_loss_gap, bounds.transition_kl, rtol=0, atol=1e-10)


def test_the_number_of_workers_does_not_matter(reproduced):
    with parallel_config("threading"):
        runs = workflow._run(TINY, 2, 0, None)["runs"]
    pd.testing.assert_frame_equal(runs, pd.read_csv(reproduced[0] / "runs.csv"), rtol=1e-12)


def test_irrelevant_features_cost_far_fewer_samples_with_regularisation():
    seeds = np.random.SeedSequence(0).spawn(4)
    rows = [row for count in (8, 128) for seed in seeds for row in irrelevant_run(count, 0, seed)["irrelevant"]]
    needed = pd.DataFrame(rows).pivot_table("samples_needed", "method", "irrelevant")
    added = needed[128] - needed[8]
    assert 0 < added[PAPER] < added[UNREGULARISED] / 3
