"""A container's id, from the path of its cgroup."""

import pytest
from beamprof._targets.vm import container_id

ID = "0123456789abcdef" * 4


@pytest.mark.parametrize(
    ("cgroups", "found"),
    [
        (f"0::/system.slice/docker-{ID}.scope", ID),
        (f"0::/../../kubepods-burstable-pod1_2.slice/cri-containerd-{ID}.scope", ID),
        (f"1:name=systemd:/\n4:cpu,cpuacct:/kubepods/besteffort/pod1-2/{ID}", ID),
        (f"0::/docker/{'f' * 64}/docker/{ID}", ID),
        ("0::/system.slice/rabbitmq-server.service", None),
    ],
    ids=["docker", "seen from a pod", "v1", "nested", "none"],
)
def test_container_ids(cgroups, found):
    assert container_id(cgroups) == found
