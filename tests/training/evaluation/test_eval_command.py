import pytest

import training
from ten_chinese_env import read_records
from tests.training.evaluation import players

QUICK = ("--estimator", "duplicate", "--deals", 80)


def test_json_holds_what_evaluate_returns(cli):
    run = cli("eval", "greedy", "--against", "random", "--seed", 4, "--json", *QUICK)
    result = training.evaluate("greedy", "random", seed=4, deals=80, estimator="duplicate")
    assert (run.code, run.err) == (0, "")
    for name in ("margin", "margin_ci95", "win_rate", "par_rate_ci95", "games", "plain_games"):
        assert run.json()[name] == getattr(result, name)
    assert run.json()["by_seat"][1]["margin"] == result.by_seat[1].margin


def test_figures_that_do_not_exist_are_null(cli):
    found = cli("eval", "greedy", "--deals", 1, "--estimator", "duplicate", "--json").json()
    assert [found[key] for key in ("margin_ci95", "plain_games", "match_win_rate")] == [None] * 3
    assert "nan" not in cli("eval", "greedy", "--deals", 1, "--estimator", "duplicate").out


def test_a_withheld_interval_comes_with_its_reason(cli):
    same = f"{players.__name__}:First"
    run = cli("eval", same, "--against", same, "--estimator", "duplicate", "--precision", 1)
    assert "The margin has no interval: the agents scored differently in only 0 of" in run.out
    assert "± 0.0 " not in run.out and "nan" not in run.out
    assert run.code == 0 and "did not reach ± 1" in run.err


def test_the_report_names_the_table_and_the_estimator(cli, tmp_path):
    table = ("--players", 3, "--rules", "thai", "--capture", "best", *QUICK)
    arguments = ("eval", "greedy", "--against", "random", "--against", "search:1", *table)
    found, text = cli(*arguments, "--json").json(), cli(*arguments, "--record", tmp_path / "g").out
    assert cli("eval", "greedy", "--against", "random,search:1", *table).out == text
    assert "greedy against random, search:1; 3 players, thai rules, capture best" in text
    assert (
        f"{found['by_seat'][2]['margin']:+.2f} ± {found['by_seat'][2]['margin_ci95']:.2f}" in text
    )
    assert f"duplicate: 240 games, worth {found['plain_games']:,} plain games" in text
    assert [str(record.rules) for record in read_records(tmp_path / "g")] == ["thai"] * 240


def test_a_record_names_no_folder_of_the_machine(cli, tmp_path):
    path = training.save_checkpoint(training.RankNet(4), tmp_path / "a" / "final.safetensors")
    cli("eval", path, "--against", path.parent, "--record", tmp_path / "games", *QUICK)
    assert next(read_records(tmp_path / "games")).names == ["a/final.safetensors", "a"]


def test_matches_and_stopping_rules_have_flags(cli):
    base = ("eval", "greedy", "--against", "random", "--estimator", "duplicate")
    found = cli(*base, "--match-deals", 4, "--match-by", "deals", "--deals", 80, "--json").json()
    assert (found["matches"], found["match"]) == (40, {"deals": 4, "target": None, "by": "deals"})
    assert "match win rate" in cli(*base, "--match-target", 300, "--deals", 9).out
    assert 0.8 < cli(*base, "--precision", 1, "--json").json()["margin_ci95"] <= 1
    assert "did not reach ± 0.1" in cli(*base, "--precision", 0.1, "--deals", 70).err
    assert "at least 40? No (a wrong no has a chance of at most 1%)" in (
        cli(*base, "--better-by", 40, "--beta", 0.01).out
    )
    assert cli(*base, "--better-by", 0, "--json").json()["verdict"] == "better"


def test_ctrl_c_prints_the_result_so_far(cli):
    arguments = ("eval", f"{players.__name__}:Interrupts", "--estimator", "duplicate")
    run = cli(*arguments, "--json")
    whole = training.evaluate(players.First(), deals=run.json()["deals"], estimator="duplicate")
    assert (run.code, run.json()["partial"], run.json()["margin"]) == (130, True, whole.margin)
    assert cli(*arguments).out.startswith("PARTIAL")
    run = cli("eval", f"{players.__name__}:interrupts_at_once", "--json", *QUICK)
    assert (run.code, run.out) == (130, "")
    assert "interrupted" in run.err


def test_what_an_agent_prints_stays_out_of_the_json(cli):
    run = cli("eval", f"{players.__name__}:Chatty", "--json", *QUICK)
    assert run.json()["games"] == 160
    assert "thinking" in run.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([f"{players.__name__}:Raises"], "hand AH"),
        (["missing.safetensors"], "no checkpoint"),
        (["greedy", "--alpha", 0.01], "--better-by"),
        (["greedy", "--better-by", 0, "--precision", 1], "cannot go with"),
        (["greedy", "--match-by", "luck"], "by must be one of"),
        (["greedy", "--rules", "optional_capture", "--capture", "best"], "optional_capture"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, words):
    run = cli("eval", *arguments, *QUICK)
    assert (run.code, run.out, run.err.count("\n")) == (1, "", 1)
    assert words in run.err
