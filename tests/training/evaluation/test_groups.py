"""Which checkpoints a tournament takes for one run, and which runs for one method."""

import functools
from pathlib import Path

import pytest

import training
from tests.training.evaluation.test_tournament import write_checkpoint
from training.evaluation import plots

TINY = {"rules": "tiny", "capture": "best"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name, weights, deals=100, file="final", **config):
    """A run's folder, whose budget is 100 deals."""
    write_checkpoint(Path(name, f"{file}.safetensors"), weights, deals, **config)
    Path(name, "config.toml").touch()
    return name


def rate(*agents, **settings):
    settings |= {"against": "greedy", "deals": 30, "estimator": "duplicate"}
    return training.tournament(agents, **settings)


def members(standings):
    return {group.name: sorted(group.members) for group in standings.groups}


@pytest.mark.parametrize(
    ("other", "reason"),
    [({"learning_rate": 0.1}, "differ in learning_rate"), ({"deals": 120}, "two runs' folders")],
)
def test_two_runs_with_one_group_and_one_seed_are_refused(other, reason):
    with pytest.raises(ValueError, match=f"a and b share the group 'g' .*{reason}.* its own seed"):
        rate(run("a", 1, group="g"), run("b", 2, group="g", **other))


def test_unnamed_runs_with_one_seed_are_refused_where_they_would_be_in_a_group():
    twins = run("a", 1), run("b", 2)
    assert members(rate(*twins)) == {}
    with pytest.raises(ValueError, match="a and b share their settings and the seed 0"):
        rate(*twins, run("c", 3, seed=1))


def test_a_runs_files_and_its_copy_count_as_one_seed():
    run("a", 1, 40, "best", group="g")
    field = run("a", 2, group="g"), "a/best.safetensors", run("copy", 2, group="g")
    with pytest.raises(ValueError, match="two runs' folders"):
        rate(*field)
    assert members(rate(*field[:2], run("b", 3, group="g", seed=1))) == {"g": ["a", "b"]}
    assert members(rate("a", "copy", "b")) == {"g": ["b", "copy"]}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda number: {}, "0 and 1 are in the group 'g'.*seed="),
        (lambda number: {"deals": 100 + number}, "0 and 1 are in the group 'g'.*seed="),
        (lambda number: {"seed": 4, "deals": 100}, "0 and 1 share .* weights differ"),
    ],
)
def test_own_checkpoints_that_are_not_told_apart_are_refused(given, words):
    paths = [
        training.save_checkpoint(training.RankNet(4), str(number), group="g", **given(number))
        for number in range(3)
    ]
    with pytest.raises(ValueError, match=words):
        rate(*paths)


def scaled_loss(logits, batch, scale):
    return scale * training.ppo_loss(logits, batch)


def test_runs_with_two_partial_losses_are_not_pooled():
    def train(name, scale, seed, group=None):
        config = training.TrainConfig(
            deals=20, num_envs=8, width=4, eval_deals=2, seed=seed, group=group, out=name, **TINY
        )
        return training.train(config, loss=functools.partial(scaled_loss, scale=scale))

    assert members(rate(train("a", 1, 0), train("b", -1, 1), **TINY)) == {}
    with pytest.raises(ValueError, match="differ in loss"):
        rate(train("c", 1, 0, "g"), train("d", -1, 0, "g"), **TINY)


def test_a_stopped_run_is_drawn_but_not_rated_with_its_group():
    whole = run("a", 1, group="g"), run("b", 2, group="g", seed=1)
    standings = rate(*whole, run("g", 3, 8, "latest", group="g", seed=2))
    assert standings.groups == rate(*whole).groups
    assert "g stopped short of its budget" in standings.notes[0]
    figure = plots.draw(standings.ratings, standings.groups, "deals", "", 1)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["g", "g (not the group)"]
    assert members(rate("g")) == {}


def test_the_best_checkpoints_of_finished_runs_are_a_group():
    for seed, end in enumerate([100, 100, 60]):
        run(str(seed), seed, end, "latest", group="g", seed=seed)
        run(str(seed), seed + 5, 50, "best", group="g", seed=seed)
    best = [str(Path(f"{seed}/best.safetensors")) for seed in range(3)]
    assert members(rate(*best)) == {"g": best[:2]}


def test_a_named_group_says_how_its_seeds_differ():
    standings = rate(run("a", 1, group="g"), run("b", 2, group="g", seed=1, clip=0.1))
    assert standings.notes[0] == "The seeds of g differ in clip."


def test_the_machine_and_the_release_do_not_split_a_group():
    old, new = run("a", 1, threads=2), run("b", 2, seed=1, threads=8, architecture="ranknet")
    assert members(rate(old, new)) == {"all seeds": ["a", "b"]}


def test_an_extended_run_enters_its_newest_weights_and_later_snapshots():
    run("a", 1)
    run("a", 2, 700, "latest")
    run("a", 3, 400, "snapshots/0000000400")
    ratings = rate("a").ratings
    assert {each.name: each.training_deals for each in ratings} == {"a@400": 400, "a": 700}


def test_the_files_name_no_folder_of_an_older_checkpoints_machine():
    starts = ["/home/secret/start.safetensors", r"C:\Users\secret\run\final.safetensors"]
    field = [
        run(f"{index}-{seed}", 2 * index + seed, seed=seed, init=start)
        for index, start in enumerate(starts)
        for seed in range(2)
    ]
    assert set(members(rate(*field, out="out"))) == {"init=start", "init=run/final"}
    for path in Path("out").rglob("*.*"):
        assert b"secret" not in path.read_bytes()
        assert str(Path.cwd()).encode() not in path.read_bytes()
