"""The Kubernetes manifests, as judged by a real API server on loopback."""

import json
import secrets
import shutil

import pytest
import yaml

from tests.deploy.podman import run
from tests.support.build import REPO, program
from tests.support.net import free_port


@pytest.fixture
def kubectl(workdir, start_server):
    clients, peers, port = free_port(), free_port(), free_port()
    etcd = f"http://127.0.0.1:{clients}"
    flags = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    flags += [f"--listen-peer-urls=http://127.0.0.1:{peers}", f"--data-dir={workdir}/etcd"]
    start_server([program("etcd"), *flags], clients)

    token, key = secrets.token_hex(), workdir / "key.pem"
    (workdir / "tokens").write_text(f"{token},admin,1,system:masters\n")
    run(program("openssl"), "genrsa", "-out", key)
    flags = [
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={workdir}",
        f"--token-auth-file={workdir}/tokens",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://localhost",
    ]
    server = start_server([program("kube-apiserver"), *flags], port)

    def kubectl(*words, **options):
        flags = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--kubeconfig=/dev/null"]
        flags += [f"--certificate-authority={workdir}/apiserver.crt", f"--cache-dir={workdir}"]
        return run(program("kubectl"), *flags, "--warnings-as-errors", *words, **options)

    server.wait_for(lambda: kubectl("get", "--raw=/readyz", check=False) == "ok")
    return kubectl


def test_each_overlay_is_admitted_under_the_restricted_standard(kubectl, workdir):
    manifests = shutil.copytree(REPO / "deploy/kubernetes", workdir / "kubernetes")
    options = manifests / "python/kustomization.yaml"
    options.write_text(options.read_text().replace("# - ../", "- ../"))

    for name, more in (("php", []), ("python", ["HorizontalPodAutoscaler"])):
        kubectl("create", "namespace", name)
        kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        kubectl("create", "serviceaccount", "default", "-n", name)
        flags = ["-n", name, "--validate=strict", "--output=json"]
        made = json.loads(kubectl("apply", *flags, "--kustomize", manifests / name))["items"]
        assert [item["kind"] for item in made] == ["Service", "Deployment", *more]

        # No controller runs here, and only a pod meets the admission checks.
        spec = made[1]["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
        admitted = json.loads(kubectl("create", *flags, "-f", "-", input=yaml.dump(pod)))
        (sidecar,) = admitted["spec"]["initContainers"]
        assert sidecar["restartPolicy"] == "Always"
        assert ("hugepages-2Mi" in sidecar["resources"]["requests"]) == bool(more)

        del spec["initContainers"][0]["securityContext"]
        with pytest.raises(AssertionError, match="violates PodSecurity"):
            kubectl("create", *flags, "-f", "-", input=yaml.dump(pod))
