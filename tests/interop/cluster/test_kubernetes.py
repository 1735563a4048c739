"""The rendered manifests and the Helm chart, on a real control plane."""

import itertools
import os
import re
import signal
from pathlib import Path

import pytest
import yaml

from hosts import Network
from kubernetes import PROGRAMS, ControlPlane, Kubelet, Namespace
from manual import ROOT, pages_for
from small_gpt import (
    ENDLESS,
    assert_stopped_at_one_step,
    assert_trained,
    await_training,
    status,
    write_job,
)
from waiting import eventually

CHART = Path(__file__).parents[3] / "deploy/kubernetes/lockstep"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def plane(namespaces, tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("kubernetes"))
    try:
        yield ControlPlane(network)
    finally:
        network.close()


@pytest.fixture
def namespace(plane):
    return Namespace(plane, f"test-{next(NUMBERS)}")


@pytest.fixture
def claim(tmp_path):
    """The volume's contents, which the pods' user owns."""
    folder = tmp_path / "claim"
    write_job(folder)
    os.chown(folder, 1000, 1000)
    return folder


def apply_job(namespace, folder, *arguments):
    render = ["trainctl", "render", "job.yaml", "--for=kubernetes", "--image=lockstep:test"]
    file = folder / "manifests.yaml"
    file.write_text(namespace.plane.host.run(*render, *arguments, cwd=folder))
    return namespace.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", file)


def start_pods(namespace, network, claim, count):
    kubelet = Kubelet(namespace, network, {"data": claim})
    pods = namespace.await_pods(count)
    hosts, names = kubelet.place(pods)
    return hosts, names, [kubelet.start(pod, host) for pod, host in zip(pods, hosts, strict=True)]


def test_the_pods_of_a_rendered_job_give_the_local_losses(namespace, network, claim, local_losses):
    namespace.kubectl("create", "secret", "generic", "hub", "--from-literal=HF_TOKEN=none")
    mount = network.folder / 'it\'s "$(here)":\n# mounted'
    flags = [f"--volume=data:{mount}", "--nodes=2", "--env-from=hub", 'name="My \\"GPT\\"\\n---"']
    created = apply_job(namespace, network.folder, *flags, "--metrics=:9464")
    assert [line.split("/")[0].split(".")[0] for line in created.splitlines()] == [
        "configmap",
        "secret",
        "service",
        "networkpolicy",
        "job",
    ]
    (network.folder / "squares.txt").unlink()  # The pods must read the volume's.
    hosts, _, processes = start_pods(namespace, network, claim, 2)
    for process in processes:
        process.succeed()
    assert_trained(claim / "run", local_losses, [host.name for host in hosts])
    assert ":9464/metrics" in (claim / "run/logs/coordinator.log").read_text()
    assert (claim / "run/model.safetensors").stat().st_uid == 1000


def test_a_job_whose_pod_is_told_to_end_restarts_and_resumes_despite_fresh(
    namespace, network, claim
):
    run = claim / "run"
    flags = [f"--volume=data:{network.folder}/mount", "--nodes=2", ENDLESS, "cluster.threads=1"]
    apply_job(namespace, network.folder, *flags)
    kubelet = Kubelet(namespace, network, {"data": claim})
    pods = namespace.await_pods(2)
    hosts, _ = kubelet.place(pods)
    for pod, host in zip(pods, hosts, strict=True):
        kubelet.mount(pod, host)

    def run_afresh(pods):
        for pod in pods:
            pod["spec"]["containers"][0].setdefault("args", []).append("--fresh")
        return [kubelet.run(pod, host) for pod, host in zip(pods, hosts, strict=True)]

    processes = run_afresh(pods)
    await_training(run)
    processes[1].popen.send_signal(signal.SIGTERM)
    for pod, process in zip(pods, processes, strict=True):
        assert process.wait() == 128 + signal.SIGTERM
        kubelet.report_exit(pod, process.wait())
    assert_stopped_at_one_step(run)
    saved = status(run)["step"]

    leader, _ = run_afresh(namespace.await_pods(2))
    leader.await_output(f"checkpoints/step-{saved}\n")
    eventually(lambda: status(run)["step"] > saved)
    assert not (claim / "run.old-1").exists()


def test_a_job_that_has_failed_is_not_started_again(namespace, network):
    apply_job(namespace, network.folder, "--volume=data:/data")
    (pod,) = namespace.await_pods(1)
    Kubelet(namespace, network, {}).report_exit(pod, 2)
    conditions = eventually(lambda: namespace.list("jobs")[0]["status"].get("conditions"))
    assert conditions[0]["reason"] == "PodFailurePolicy"


def test_another_job_under_the_name_of_one_that_exists_is_refused(namespace, network):
    apply_job(namespace, network.folder, "--volume=data:/data")
    with pytest.raises(AssertionError, match="field is immutable"):
        apply_job(namespace, network.folder, "--volume=data:/data", "optimizer.lr=0.5")


def test_pods_ask_for_their_gpus_and_only_they_may_reach_each_other(namespace, network):
    apply_job(
        namespace,
        network.folder,
        "--volume=data:/data",
        "--nodes=3",
        "--gpus-per-node=8",
        "--grace=5m",
    )
    pods = namespace.await_pods(3)
    assert pods[2]["spec"]["containers"][0]["resources"]["requests"] == {"nvidia.com/gpu": "8"}
    assert pods[2]["spec"]["terminationGracePeriodSeconds"] == 300
    (policy,) = namespace.list("networkpolicies")
    selector = policy["spec"]["podSelector"]
    assert selector["matchLabels"].items() <= pods[0]["metadata"]["labels"].items()
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": selector}]}]


def test_the_chart_lints_and_its_values_are_accepted_or_refused_by_name(namespace):
    every = [
        "gpusPerPod=4",
        "tls.insecure=true",
        "volume.claim=data",
        "envFrom={hub}",
        "resources.limits.memory=1Gi",
        "user=1000000",
    ]
    for values in ([], [f"--set={value}" for value in every]):
        namespace.helm("lint", "--strict", CHART, *values)
    namespace.helm("install", "7.gpus", CHART, *values)
    limits = namespace.await_pods(2)[0]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"memory": "1Gi", "nvidia.com/gpu": "4"}
    mistyped = namespace.plane.start("helm", "template", CHART, "--set=replica=3")
    assert mistyped.wait() != 0
    assert "replica" in mistyped.output


def test_a_job_trains_on_the_charts_daemons(namespace, network, claim, local_losses):
    head = network.add_host("head")
    head.run("trainctl", "certs", "tls")
    namespace.kubectl(
        "create", "secret", "generic", "lockstep-tls", f"--from-file={network.folder}/tls"
    )
    printed = namespace.helm(
        "install", "lab", CHART, "--set=volume.claim=data", f"--set=volume.path={claim}"
    )
    hosts, names, daemons = start_pods(namespace, network, claim, 2)
    for daemon in daemons:
        daemon.await_output("with mutual TLS")
    head.knows(names)
    advised = yaml.safe_load(printed[printed.index("cluster:") :])["cluster"]["hosts"]
    overrides = [f"cluster.hosts={advised}", "cluster.tls_dir=tls", "cluster.workers=2"]
    head.run("trainctl", "launch", claim / "job.yaml", *overrides)
    assert_trained(network.folder / "run", local_losses, [host.name for host in hosts])


@pytest.mark.parametrize("page", pages_for("kubernetes"))
def test_the_manuals_commands(namespace, network, page):
    folder, host = network.folder, namespace.plane.host
    (folder / "deploy").symlink_to(ROOT / "deploy")
    config = yaml.safe_load(namespace.plane.config.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace.name
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    env = {"KUBECONFIG": str(folder / "kubeconfig"), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    host.run("trainctl", "certs", "tls", cwd=folder)
    for command in pages_for("kubernetes")[page]:
        pods = len(namespace.list("pods"))
        host.run("bash", "-o", "pipefail", "-c", command, cwd=folder, env=env)
        if count := re.search(r"(?:--nodes |replicas=)(\d+)", command):
            namespace.await_pods(pods + int(count[1]))
