"""`threads` shares out an evaluation or an audit, and changes no result."""

import json
import threading

import pytest
import torch

import training
from ten_chinese_env.support.tasks import available_threads, share
from training.agents import network_agent
from training.cli import main
from training.networks import critic
from training.planning import playing
from training.threads import using_threads


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(network_agent, "_CHUNK", 8)
    monkeypatch.setattr(critic, "_CHUNK", 8)


@pytest.mark.parametrize(
    "command",
    [
        "eval reader --against pretrained --sample --deals 12",
        "eval pretrained --better-by 0 --deals 12",
        "exploit pretrained --audit exact --turns 1 --endgames 10",
        "exploit greedy --rules tiny",
        "tournament pretrained search:2 --deals 12 --out {folder}",
    ],
)
def test_a_command_prints_the_same_for_any_number(command, tmp_path, capsys):
    def printed(threads):
        arguments = [part.format(folder=tmp_path / str(threads)) for part in command.split()]
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, "--json", f"--threads={threads}"])
        return json.loads(capsys.readouterr().out)

    assert printed(3) == printed(1)


def test_so_many_threads_work_at_once_and_torch_is_left_as_it_was():
    before, together = torch.get_num_threads(), threading.Barrier(3, timeout=30)

    def work(_):
        together.wait()
        return torch.get_num_threads()

    with using_threads(3):
        assert available_threads() == 3
        assert share(work, range(3)) == [1, 1, 1]
    assert torch.get_num_threads() == before


def test_a_network_of_the_users_stays_on_the_callers_thread():
    callers = set()

    class Own(torch.nn.Module):
        def forward(self, observations):
            callers.add(threading.current_thread())
            return observations[:, :52]

    training.evaluate(network_agent.NetworkAgent(Own()), deals=40, threads=3)
    assert callers == {threading.current_thread()}


def test_a_bad_number_is_refused_by_name():
    with pytest.raises(ValueError, match="threads"):
        training.evaluate("greedy", deals=2, threads=0)


def test_the_luck_is_the_same_however_its_flips_are_shared_out(monkeypatch):
    expected = training.evaluate("greedy", deals=40, threads=1).margin
    monkeypatch.setattr(playing, "_FLIPS_PER_TASK", 30)
    monkeypatch.setattr(playing, "_MAX_TASKS", 4)
    assert training.evaluate("greedy", deals=40, threads=3).margin == expected
