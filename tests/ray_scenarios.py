"""What test_ray.py runs, inside network and process namespaces of their own."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import augkit
from augkit._run.cluster import connected

SIZES = {"preset": "smoke", "device": "cpu", "verdict": True, "seeds": 2, "flip": True}
RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def loopback_only():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a namespace of its own"
    set_flags, up = 0x8914, struct.pack("16sH14x", b"lo", 0x1)
    fcntl.ioctl(socket.socket(), set_flags, up)


def same(a, b):
    return (a.history, a.policy, a.verdict) == (b.history, b.policy, b.verdict)


def local(npz, out):
    augkit.register_op("Halve", lambda images, strength: images // 2)
    sizes = SIZES | {"ops": "Rotate,Halve"}
    alone = augkit.search(npz, out / "alone", **sizes)

    def reward(policy):
        if not (out / "killed").exists():
            (out / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return policy.sub_policies[0][0].level

    with connected(augkit.Settings.of(workers=2)):
        import ray

        assert same(alone, augkit.search(npz, out / "two", workers=2, **sizes))
        hurt = augkit.search(npz, out / "hurt", reward=reward, workers=2, preset="smoke")
        assert (out / "killed").exists()
        assert all(x["reward"] == x["policy"]["sub_policies"][0][0]["level"] for x in hurt.history)

        # Our own server's guard: it answers a client with the token, and none with another.
        address = ray.get_runtime_context().gcs_address

        def status(token):
            environment = os.environ | {"RAY_AUTH_TOKEN": token}
            command = [*RAY, "health-check", "--address", address]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        assert status(os.environ["RAY_AUTH_TOKEN"]).returncode == 0
        refused = status("0" * 64)
        assert refused.returncode and "auth" in (refused.stdout + refused.stderr).lower()
        with socket.socket() as dashboard:
            assert dashboard.connect_ex(("127.0.0.1", 8265)) != 0


def two_nodes(npz, out):
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="1" * 64, RAY_USAGE_STATS_ENABLED="0")
    start = [*RAY, "start", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    subprocess.run([*start, "--head", "--num-cpus=0", "--include-dashboard=false"], check=True)
    subprocess.run([*start, "--address=127.0.0.1:6379", "--num-cpus=1"], check=True)
    joined = augkit.search(npz, out / "joined", ray_address="127.0.0.1:6379", **SIZES)
    assert same(joined, augkit.search(npz, out / "alone", **SIZES))


if __name__ == "__main__":
    loopback_only()
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths must be short
        os.environ["RAY_TMPDIR"] = short
        {"local": local, "two_nodes": two_nodes}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
        print("scenario passed", flush=True)
