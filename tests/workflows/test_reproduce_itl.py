import pandas as pd
import pytest

from itl_gym.workflows import reproduce_itl as workflow
from itl_gym.workflows.itl_published import CONSTRAINED, MLE, POSTERIOR


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("itl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workflow, "QUICK", workflow.Protocol(datasets=3, default_datasets=0, draws=100))
        workflow.reproduce_itl(folder, jobs=1)
    return folder


def test_the_papers_method_is_exact_where_it_claims_to_be(folder):
    runs = pd.read_csv(folder / "runs.csv").query("method == @CONSTRAINED")
    assert len(runs) == 6 * 3
    assert runs.deterministic.to_numpy() == pytest.approx(100)
    assert runs.query("epsilon > 0").within_ball.to_numpy() == pytest.approx(100)
    assert runs.query("epsilon == 0").q_star.tolist() == [0] * 6


def test_the_published_figures_stand_beside_ours(folder):
    table = pd.read_csv(folder / "table2.csv").set_index(["epsilon", "episodes", "method"]).sort_index()
    assert table.loc[(0, 15, POSTERIOR), ["paper_q_star", "paper_q_star_sd"]].tolist() == [142.17, 8.66]
    by_method = table.q_star.groupby("method").mean()
    assert by_method[CONSTRAINED] < by_method[MLE] < by_method[POSTERIOR]
    assert (folder / "figure1.png").read_bytes().startswith(b"\x89PNG")
