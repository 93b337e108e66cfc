"""Real kills, and the other ways in which a long run gets hurt."""

import contextlib
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from forking import forked

import augkit
from augkit._run import checkpoints, cli, commands
from augkit._run.folders import locked

KILLS = int(os.environ.get("AUGKIT_KILLS", 4))  # for each command; `make kills` asks for more
SIZES = {"preset": "smoke", "device": "cpu", "verdict": True, "seeds": 2, "epochs": 2}
SIZES |= {"child_epochs": 3, "candidates": 24, "generations": 20, "flip": True, "race": True}
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def outcome(out):
    result = augkit.Result(out)
    names = ("policy.json", "guide.json", "history.jsonl")
    written = {name: (out / name).read_bytes() for name in names if (out / name).exists()}
    return written, {key: value for key, value in result.summary.items() if key != "wall_time"}


def run(command, npz, out):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    checkpoints.CHECKPOINT_SECONDS = 0.02
    commands.reported = lambda result, trainer: result
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SIZES.items()]
    raise SystemExit(cli.main([command, npz, "--out", str(out), *options]))


def start(command, npz, out):
    """A new process, which is at work in `out` by the time this returns."""
    before = {path: path.stat().st_mtime_ns for path in out.glob("**/*")}
    process = forked(run, command, npz, out)
    while process.is_alive() and not set(out.glob("state/*")) - set(before):
        time.sleep(0.005)
    return process


@posix
@pytest.mark.parametrize("command", ["search", "evolve", "train"])
def test_killed_at_any_moment_the_same_command_ends_as_an_unbroken_run(npz, tmp_path, command):
    process, began = start(command, npz, tmp_path / "unbroken"), time.monotonic()
    process.join()
    length, rng, kills, runs = time.monotonic() - began, random.Random(0), 0, 0
    while kills < KILLS:
        out, runs = tmp_path / str(runs), runs + 1
        while not (out / "result.json").exists():
            process = start(command, npz, out)
            process.join(rng.uniform(0, length / 2) if kills < KILLS else None)
            process.kill()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            kills += process.exitcode != 0
        assert outcome(out) == outcome(tmp_path / "unbroken")


@posix
def test_ctrl_c_says_how_to_go_on(npz, tmp_path, capfd):
    process = start("search", npz, tmp_path)
    os.kill(process.pid, signal.SIGINT)
    process.join()
    assert process.exitcode == 130 and not (tmp_path / "policy.json").exists()
    with locked(tmp_path):  # it is free again
        assert (tmp_path / "run.json").exists()


def stop_after(rounds, error=KeyboardInterrupt):
    def watch(history):
        if history[-1]["round"] == rounds - 1:
            raise error

    return watch


@pytest.fixture(scope="module")
def unbroken(npz, tmp_path_factory):
    return outcome(augkit.search(npz, tmp_path_factory.mktemp("unbroken"), **SIZES).out)


def test_finished_rounds_are_not_scored_again(data, tmp_path, capsys):
    scored = []

    def reward(policy):
        scored.append(policy)
        return policy.sub_policies[0][0].level

    sizes = SIZES | {"reward": reward, "rescores": 0, "verdict": False}
    with pytest.raises(KeyboardInterrupt):
        augkit.search(data, tmp_path, watch=stop_after(2), **sizes)
    assert len((tmp_path / "history.jsonl").read_text().splitlines()) == len(scored) == 8
    assert not (tmp_path / "policy.json").exists()
    assert len(augkit.search(data, tmp_path, **sizes).history) == len(scored) == 24
    assert capsys.readouterr().out.count("Resuming") == 1


def test_cut_off_files_are_made_again(npz, tmp_path, unbroken):
    with pytest.raises(KeyboardInterrupt):
        augkit.search(npz, tmp_path, watch=stop_after(3), **SIZES)
    for name in (*tmp_path.glob("state/child-*.pt"), "state/scores.jsonl", "history.jsonl"):
        os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 30)
    with pytest.warns(UserWarning, match=r"child-\w+\.pt is damaged"):
        assert outcome(augkit.search(npz, tmp_path, **SIZES).out) == unbroken


def test_a_checkpoint_cannot_run_code(npz, tmp_path, unbroken):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(KeyboardInterrupt):
        augkit.search(npz, tmp_path, watch=stop_after(1), **SIZES)
    torch.save(Touch(), *tmp_path.glob("state/child-*.pt"))
    with pytest.warns(UserWarning, match="damaged"):
        assert outcome(augkit.search(npz, tmp_path, **SIZES).out) == unbroken
    assert not (tmp_path / "ran").exists()


@contextlib.contextmanager
def file_size_limit(size):
    """Writes past this size fail half done, as they do on a full disk."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
def test_a_full_disk_is_an_os_error_and_the_run_carries_on_later(npz, tmp_path, unbroken, capsys):
    with pytest.raises(OSError) as error, file_size_limit(50_000):
        augkit.search(npz, tmp_path, **SIZES)
    assert error.value.errno == errno.EFBIG
    assert outcome(augkit.search(npz, tmp_path, **SIZES).out) == unbroken


@pytest.mark.parametrize(
    ("mount", "cause"), [("ro", "Read-only file system"), ("size=64k", "No space left on device")]
)
def test_a_real_read_only_or_full_disk_gets_one_line(npz, tmp_path, mount, cause):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("a disk of the test's own needs a mount namespace")
    script = f'mount -t tmpfs -o {mount} tmpfs "$0" && exec "$@"'
    command = [sys.executable, "-m", "augkit", "train", npz, "--out", tmp_path, "--preset=smoke"]
    done = subprocess.run(
        [*own_mounts, "sh", "-c", script, tmp_path, *command], capture_output=True, text=True
    )
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert last.startswith("augkit: ") and cause in last and str(tmp_path) in last


def test_a_gpu_out_of_memory_says_what_to_do(npz, tmp_path, unbroken):
    with pytest.raises(MemoryError, match="batch_size"):
        augkit.search(npz, tmp_path, watch=stop_after(2, torch.OutOfMemoryError), **SIZES)
    assert outcome(augkit.search(npz, tmp_path, **SIZES).out) == unbroken


def test_a_second_run_is_kept_out_of_a_busy_folder(npz, tmp_path, unbroken):
    def intrude(history):
        with pytest.raises(ValueError, match="another run is writing"):
            augkit.search(npz, tmp_path, **SIZES)

    assert outcome(augkit.search(npz, tmp_path, watch=intrude, **SIZES).out) == unbroken
