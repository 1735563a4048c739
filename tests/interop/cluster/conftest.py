import pytest

pytest.register_assert_rewrite("hosts", "small_gpt", "kubernetes")

from hosts import Host, Network, why_no_namespaces  # noqa: E402
from peer.runs import Run  # noqa: E402
from small_gpt import write_job  # noqa: E402


@pytest.fixture(scope="session")
def local_losses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    write_job(folder)
    Host(Network(folder), "local", None).run("trainctl", "launch", "job.yaml", "cluster.workers=1")
    losses = Run(folder / "run").series("loss")
    assert len(losses) == 20
    assert losses[-1] < losses[0] - 0.5
    return losses


@pytest.fixture
def network(tmp_path):
    """Its folder has the job, and stands for shared storage."""
    write_job(tmp_path)
    made = Network(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def namespaces():
    if why := why_no_namespaces():
        pytest.skip(why)
