import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import training
from tests.training.trainer.runs import Fuse, log_of, same_weights, tiny
from training.trainer.hardware import Hardware
from training.trainer.ppo.arena import Arena


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command += ["-m", "tests.training.trainer.watched_worker", *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[3], timeout=600
    ).returncode


@pytest.mark.parametrize(("workers", "games"), [(1, 32), (2, 16), (3, 11), (64, 2)])
def test_workers_share_out_the_games_and_each_keeps_every_table(workers, games):
    hardware = Hardware(torch.device("cpu"), torch.float32, workers=workers)
    arena = Arena(tiny(None, players=[2, 3]), hardware, training.RankNet(16), None, None)
    assert len(arena.games) == games
    assert set(arena.games["players"]) == {2, 3}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_workers_share_weights_and_files_but_not_deals_and_survive_a_kill(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert torchrun("train", whole) == 0
    assert same_weights(f"{whole}.weights0", f"{whole}.weights1")
    assert same_weights(f"{whole}.weights1", whole / "final.safetensors")
    assert not same_weights(f"{whole}.seen0", f"{whole}.seen1")
    assert len(os.listdir(whole / "tensorboard")) == 1
    assert [entry["progress"] for entry in log_of(whole)].count(1) == 1

    assert torchrun("die", broken) != 0
    assert (broken / "resume.state").exists()
    assert not (broken / "final.safetensors").exists()
    with pytest.raises(ValueError, match="workers from 2 to 1"):
        training.resume(broken, opponent=Fuse())
    assert torchrun("resume", broken) == 0
    assert same_weights(broken / "final.safetensors", whole / "final.safetensors")
