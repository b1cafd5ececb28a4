"""The daemon in a container, as a Kubernetes node runs it."""

import gzip

import pytest
from cgroups import wrap_in_cgroup
from formats import schemas
from harness import wait_until

POD = "6b1f0c2e-91aa-4d0b-8c1d-3f5e7a9b2c4d"
CONTAINER = "0123456789abcdef" * 4
SCOPE = f"cri-containerd-{CONTAINER}.scope"
CONTAINER_CGROUP = f"kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice/{SCOPE}"
NAMESPACES = ["unshare", "--mount", "--cgroup", "--net", "--uts", "--ipc"]
PID_NAMESPACE_PREFIX = ["--pid", "--fork", "--mount-proc"]


@pytest.fixture
def other_container(unspool, cgroup, load_program):
    """Runs load_program from a private mount namespace. Returns the daemon options for it."""
    script = 'mount -t tmpfs image "$1" && cp "$0" "$1/server" && touch "$2" && exec "$1/server" 10'
    image, ready = unspool.directory / "image", unspool.directory / "ready"
    image.mkdir()
    cgroup.start(
        *NAMESPACES,
        *PID_NAMESPACE_PREFIX,
        "sh",
        "-c",
        script,
        load_program,
        image,
        ready,
        below=CONTAINER_CGROUP,
    )
    wait_until(ready.exists)
    return ["--cgroup", cgroup.path / "kubepods.slice", "-F999", "-d1"]


def test_host_pid_namespace_records_and_labels_other_containers(
    unspool, start_daemon, cgroup, other_container
):
    with start_daemon(
        *other_container, wrapper=[*wrap_in_cgroup(cgroup.path / "agent"), *NAMESPACES]
    ) as daemon:
        daemon.finish()
    stacks = unspool.stacks(daemon.spool)
    assert stacks.share("main", "steady_work") > 0.5
    assert stacks.where(lambda stack: stack[1] == "_start").total() > 0.95 * stacks.total()
    assert "pid namespace" not in daemon.log

    unspool("convert", daemon.spool, "-o", "all.pb.gz")
    data = gzip.decompress((unspool.directory / "all.pb.gz").read_bytes())
    profile = schemas.ours("pprof.Profile").FromString(data)
    text = profile.string_table
    labels = {text[label.key]: text[label.str] for label in profile.sample[-1].label}
    assert labels["cgroup"] == f"{cgroup.name}/{CONTAINER_CGROUP}"
    assert (labels["pod_uid"], labels["container_id"]) == (POD, CONTAINER)


def test_private_pid_namespace_records_only_its_processes_and_warns(
    unspool, start_daemon, cgroup, other_container, load_program
):
    sidecar = " ".join(
        f"'{word}'"
        for word in [*wrap_in_cgroup(cgroup.path / "kubepods.slice/app"), load_program, 10]
    )
    wrapper = [
        *wrap_in_cgroup(cgroup.path / "agent"),
        *NAMESPACES,
        *PID_NAMESPACE_PREFIX,
        "sh",
        "-c",
        f'{sidecar} & "$@"',
        "sh",
    ]
    with start_daemon(*other_container, wrapper=wrapper) as daemon:
        daemon.finish()
    stacks = unspool.stacks(daemon.spool)
    assert stacks.share("main", "steady_work") > 0.5
    assert not stacks.where(lambda stack: stack[0] == "server")
    assert daemon.log.index("pid namespace") < daemon.log.index(" file=")
    assert "samples were of processes outside" in daemon.log
