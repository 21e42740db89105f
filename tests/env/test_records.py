import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import BatchEnv, Rules, read_records, record_arrays
from ten_chinese_env.records.writing import RecordWriter
from tests.env.scripted import (
    SWEEP,
    one_seat_takes_all,
    play_randomly,
    random_record,
    records_in,
    scripted_record,
)

STORED = Path(__file__).parents[1] / "data" / "records_v1.jsonl"
TEXT = STORED.read_text()
LINES = TEXT.splitlines()


def changed(path, value, line=0):
    """A stored line with one value replaced, or removed if it is `...`."""
    data = inner = json.loads(LINES[line])
    for key in path[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return json.dumps(data, separators=(",", ":"))


def test_the_stored_file_of_version_1():
    records = list(read_records(STORED))
    assert [record.scores for record in records] == [[86, 62, 92], [127, 94], [4, 20, 0, 30]]
    assert [record.forfeit for record in records] == [None, None, 1]
    assert records[1].rules == Rules(
        card_values={"AS": 30}, optional_capture=True, peek_bottom=True, red_fives_bonus=10
    )
    assert [record.to_json() for record in records] == LINES


@pytest.mark.parametrize("rules", Rules.presets())
@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_what_an_env_writes_reads_back_as_the_same_game(tmp_path, num_players, rules):
    path, reward = tmp_path / "new" / "games.jsonl", ("margin", "win", "par")[num_players - 2]
    capture = "best" if rules in ("thai", "red_fives") else "choose"
    env = ten_chinese_env.env(num_players, rules, reward=reward, capture=capture, record=path)
    steps, scores, returns = [], [], []
    for seed in range(3):
        env.reset(seed=seed)
        seen, paid = play_randomly(env, seed)
        steps += [(seed, *step) for step in seen]
        scores.append(env.scores)
        returns += [paid[agent] for agent, _, _ in seen]
    records = list(read_records(path))
    assert [record.scores for record in records] == scores
    assert {record.rules for record in records} == {Rules.preset(rules)}
    assert [record.to_json() for record in records] == path.read_text().splitlines()
    found = record_arrays(path, reward=reward)
    games, agents, observations, actions = zip(*steps, strict=True)
    assert (found["observations"] == [seen["observation"] for seen in observations]).all()
    assert (found["action_masks"] == [seen["action_mask"] for seen in observations]).all()
    assert found["actions"].tolist() == list(actions)
    assert found["games"].tolist() == list(games)
    assert [f"player_{seat}" for seat in found["seats"]] == list(agents)
    assert found["returns"] == pytest.approx(returns)


def test_openings_of_three_and_four_of_a_kind(tmp_path):
    assert scripted_record(tmp_path, 2, None, SWEEP).plays[0]["took"] == ["KC", "KD", "KH"]
    four = scripted_record(tmp_path, 2, None, one_seat_takes_all(2, 1))
    assert four.positions()["scores"][[0, -1], :2].tolist() == [[0, 20], [0, 210]]


def test_a_forfeit_at_any_step_is_recorded(tmp_path):
    whole = random_record(tmp_path, 2, "optional_capture", seed=3)
    path, offenders = tmp_path / "forfeits.jsonl", []
    env = ten_chinese_env.env(2, "optional_capture", on_illegal="forfeit", record=path)
    for count in range(len(whole.actions)):
        env.reset(options={"deal": whole.deal})
        for action in whole.actions[:count]:
            env.step(action)
        offenders.append(env.seats[env.agent_selection])
        env.step(-1)
    records = list(read_records(path))
    assert [record.forfeit for record in records] == offenders
    assert [record.actions for record in records] == [whole.actions[:n] for n in range(count + 1)]
    unsettled = [play for record in records for play in record.plays if play["took"] is None]
    assert {play["from"] for play in unsettled} == {"hand", "stock"}
    assert all(len(record.positions()) == len(record.plays) + 1 for record in records)
    found = record_arrays(records)
    lost = found["seats"] == np.array(offenders)[found["games"]]
    assert (found["returns"] == np.where(lost, -1, 1)).all()


def test_a_batch_records_every_game_that_ends_and_plays_as_without(tmp_path):
    path, options = tmp_path / "batch.jsonl", {"seed": 1, "on_illegal": "forfeit"}
    batch, plain = BatchEnv(8, 3, record=path, **options), BatchEnv(8, 3, **options)
    step, _, generator, scores = batch.reset(), plain.reset(), np.random.default_rng(0), []
    for count in range(100):
        actions = (step.action_mask * generator.uniform(1, 2, (8, 52))).argmax(axis=1)
        if count == 40:
            actions[2], batch = -1, pickle.loads(pickle.dumps(batch))
        step = batch.step(actions)
        assert all((a == b).all() for a, b in zip(step, plain.step(actions), strict=True))
        scores += step.scores[step.done].tolist()
    records = list(read_records(path))
    assert len(scores) > 16
    assert [record.scores for record in records] == scores
    assert sum(record.forfeit is not None for record in records) == 1


def test_writing_adds_to_a_file_and_never_spoils_one(tmp_path):
    path, record = tmp_path / "games.jsonl", next(read_records(STORED))
    path.write_text(LINES[1])
    writer = RecordWriter(path, record.table)
    writer.write(record.games, [["甲", "b", "c"]], [{"seed": 4}])
    _, added = read_records(path)
    assert (added.names, added.info, added.plays) == (["甲", "b", "c"], {"seed": 4}, record.plays)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="finished"):
        writer.write(record.positions()[:1])
    with pytest.raises(ValueError, match="limit"):
        writer.write(record.games, None, [{"note": "x" * 70_000}])
    with pytest.raises(ValueError, match="one name for each seat"):
        writer.write(record.games, [["a"]])
    assert path.read_bytes() == before
    others = b"my notes", b'{\n  "players": 2\n}', b'{"players": 2, "margin": 1.5}\n'
    for other in (*others, TEXT.encode("utf-16")):
        path.write_bytes(other)
        with pytest.raises(ValueError, match="not a record file"):
            ten_chinese_env.env(record=path)
        assert path.read_bytes() == other


def test_a_line_is_what_the_standard_library_would_write():
    record = next(read_records(STORED))
    noted = ten_chinese_env.Record(record.table, record.games, ["甲", "\ud800", '"'], {1: 1e-7})
    assert noted.to_json() == json.dumps(noted.to_dict(), separators=(",", ":"))
    noted.plays[0]["took"].append("changed by the caller")
    assert noted.plays == FIRST["plays"]
    with pytest.raises(ValueError, match="not JSON compliant"):
        ten_chinese_env.Record(record.table, record.games, info={"x": float("nan")}).to_json()


def test_records_and_saves_hold_a_files_rules_and_not_its_path(tmp_path):
    (rules := tmp_path / "private-name.toml").write_text('ranks = "A9K"')
    batch = BatchEnv(2, seed=0, rules=str(rules), record=tmp_path / "games.jsonl")
    step = batch.reset()
    while not step.done.any():
        step = batch.step(step.action_mask.argmax(axis=1))
    saved = b"".join(array.tobytes() for array in batch.save().values())
    for content in (saved, (tmp_path / "games.jsonl").read_bytes()):
        assert b"A9K" in content
        assert b"private-name" not in content and tmp_path.name.encode() not in content


def test_a_write_that_fails_midway_leaves_whole_lines(tmp_path):
    resource = pytest.importorskip("resource")
    path, record = tmp_path / "games.jsonl", next(read_records(STORED))
    writer, limits = RecordWriter(path, record.table), resource.getrlimit(resource.RLIMIT_FSIZE)
    writer.write(record.games)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"games\.jsonl"):
            writer.write(record.games)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(read_records(path)) == [record]


SAME = {
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "blank lines": ("\n \t\n" + TEXT.replace("\n", "\n\n")).encode(),
    "no final newline": TEXT.rstrip().encode(),
    "PowerShell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "joined files": b"".join((line + "\n").encode("utf-8-sig") for line in LINES),
    "spaces": "\n".join(json.dumps(json.loads(line)) for line in LINES).encode(),
    "sorted keys": "\n".join(
        json.dumps(json.loads(line), sort_keys=True, separators=(",", ":")) for line in LINES
    ).encode(),
    "keys in plays": TEXT.replace('{"seat"', '{"},{":[{},{}],"seat"').encode(),
    "typed cards": TEXT.replace('"TH"', '"10♥"').replace('"2C"', '"2c"').encode(),
    "floats": TEXT.replace('"seat":1', '"seat":1.0').replace("[86,", "[86.0,").encode(),
    "other keys": TEXT.replace('{"version"', '{"[[[[[[[[[\\"":[[1]],"version"').encode(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "saved.jsonl").write_bytes(content)
    assert list(read_records(path)) == list(records_in(TEXT))


FIRST = json.loads(LINES[0])
CAPTURE = next(index for index, play in enumerate(FIRST["plays"]) if play["took"])
BAD = [
    (LINES[0][: LINES[0].index('"seat"') + 9], ", play 1: the line is cut off"),
    (LINES[0][:100], ": the line is cut off"),
    (changed(["plays"], FIRST["plays"][:30]), ", play 31: the game is cut off"),
    (changed(["plays"], FIRST["plays"] * 2), ", play 49: a deal has only 48"),
    (changed(["plays", 2, "card"], FIRST["stock"][-1]), ", play 3: seat 1 does not hold"),
    (changed(["plays", 3, "card"], FIRST["stock"][-1]), ", play 4: the top of the stock is"),
    (changed(["plays", CAPTURE, "took"], []), f", play {CAPTURE + 1}: .* the line says nothing"),
    (changed(["plays", 4, "seat"], 0), ", play 5: it is the turn of seat 2"),
    (changed(["plays", 4, "from"], "stock"), ", play 5: the card must be from 'hand'"),
    (changed(["plays", 4, "card"], "1H"), ", play 5: cannot read the card '1H'"),
    (changed(["plays", 4, "took"], ...), ", play 5: the play has no 'took'"),
    (changed(["plays", 47, "took"], None), ", play 48: .* cannot be null"),
    (changed(["scores", 0], 87), r": the plays score \[86, 62, 92\]"),
    (changed(["left"], ["2C"]), ": the plays leave nothing, but the line says 2C"),
    (changed(["forfeit"], 0), ": seat 0 cannot forfeit"),
    (changed(["forfeit"], 2, line=2), ": seat 2 cannot forfeit"),
    (changed(["stock", 0], FIRST["layout"][0]), ": in the deal, .. is repeated"),
    (changed(["version"], 2), ": .* version 2, from a newer release"),
    (changed(["players"], 5), ": players must be"),
    (changed(["names"], ["a"]), ": names must be a list of 3"),
    (changed(["rules"], {"peek": True}), ": unknown rule 'peek'"),
    (changed(["rules"], "pyproject.toml"), ": unknown rules preset"),
    (changed(["info"], {"x": float("nan")}), ": NaN is not a number"),
    (LINES[0].replace('"left"', '"scores":[],"left"'), ": the key 'scores' is given twice"),
    (LINES[0].replace('"left"', '"pl\\u0061ys":[],"left"'), ": the key 'plays' is given twice"),
    (LINES[0].replace('"card"', '"seat":0,"card"', 1), ": the key 'seat' is given twice"),
    (changed(["plays", 0, ""], [[[[[[]]]]]]), ": the line nests deeper"),
    (changed(["info"], {"a": "x" * 65_000}), ": the line is longer"),
    (changed(["plays", 2, "seat"], True), ", play 3: it is the turn of seat 1, not of True"),
    (LINES[0] + LINES[0], ": this is not valid JSON"),
    ("{", ": each line must be one whole game"),
    ("[]", ": each line must be one game"),
    ('{"a":"\udcff"}', ": this is not UTF-8"),
    ("[" * 9 + "]" * 9, ": the line nests deeper than the limit of 8"),
    ('{"a":' * 10_000, ": the line nests deeper"),
    (LINES[0].ljust(65_537), ": the line is longer than the limit of 65536"),
    ("x" * 200_000, ": the line is longer"),
]


@pytest.mark.parametrize(("line", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_line_is_reported_after_the_good_ones(line, message):
    content = "\n".join([LINES[0], "", line, LINES[1]]).encode(errors="surrogateescape")
    records = records_in(content)
    assert next(records).line == 1
    with pytest.raises(ValueError, match=f"games.jsonl, line 3{message}"):
        next(records)
    errors = []
    assert [record.line for record in records_in(content, on_error=errors.append)] == [1, 4]
    assert len(errors) == 1


def test_a_line_may_reach_both_limits():
    line = changed(["info"], {"a": [[[[[[1]]]]]]}).ljust(65_536)
    assert len(list(records_in(f"{line}\r\n{line}"))) == 2


def test_every_cut_of_a_line_is_called_one():
    for length in range(2, len(LINES[2])):
        with pytest.raises(ValueError, match="cut off"):
            next(records_in(LINES[2][:length]))


def test_reading_holds_one_line_and_not_the_file(tmp_path):
    import tracemalloc

    (path := tmp_path / "large.jsonl").write_text(TEXT * 100 + "x" * 10_000_000)
    list(read_records(STORED))
    tracemalloc.start()
    try:
        errors = []
        assert sum(1 for _ in read_records(path, on_error=errors.append)) == 300
        assert len(errors) == 1
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_line_without_rules(tmp_path):
    record = random_record(tmp_path, 2, "optional_capture")
    data = record.to_dict()
    del data["rules"]
    with pytest.raises(ValueError, match="but the line says nothing"):
        next(records_in(json.dumps(data)))
    assert next(records_in(json.dumps(data), rules="optional_capture")) == record
    del data["version"]
    assert next(records_in(json.dumps(data))) == record
    with pytest.raises(ValueError, match="but the line says nothing"):
        next(records_in(json.dumps(data), rules="standard"))
    data["plays"][47]["card"] = data["layout"][0]
    with pytest.raises(ValueError, match="optional_capture fails too: play 48: the top"):
        next(records_in(json.dumps(data)))


def test_no_records_give_empty_arrays():
    assert record_arrays([])["observations"].shape == (0, 594)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_fuzzed_lines_are_refused_or_are_legal_games():
    chance = random.Random(0)
    odd = [..., None, True, -1, 0, 1, 3, 52, 10**30, 0.5, "", "5H", "hand", "thai", "\ud800"]
    odd += [[], {}, ["5H"], ["KC", "KD", "KH"], [[]], [None], {"card_values": [[1, 2]]}, {"a": {}}]
    lines = []
    for index, line in enumerate(LINES):
        spots = list(places(json.loads(line)))
        shallow = [spot for spot in spots if len(spot) == 1 or spot[0] == "rules"]
        shallow += [("forfeit",), ("names",), ("rules", "preset"), ("rules", "card_values")]
        lines += [changed(spot, value, index) for spot in shallow for value in odd[1:]]
        lines += [changed(chance.choice(spots), chance.choice(odd), index) for _ in range(300)]
        for _ in range(300):
            start = chance.randrange(len(line))
            noise = "".join(chance.choices('{}[]",:\\ 019-eTH\0', k=chance.randrange(3)))
            lines.append(line[:start] + noise + line[start + chance.randrange(3) :])
    errors = []
    accepted = list(records_in("\n".join(lines), on_error=errors.append))
    assert len(errors) + len(accepted) == len(lines)
    assert len(errors) > 2000
    assert all(str(error).isprintable() and len(str(error)) < 400 for error in errors)
    originals = {record.num_players: record for record in records_in(TEXT)}
    for record in accepted:
        original = originals[record.num_players]
        assert (record.plays, record.scores) == (original.plays, original.scores)


def test_options_and_names_may_be_numpy_strings(tmp_path):
    capture, *names = np.array(["best", "Ann", "Bo"])
    batch = BatchEnv(1, capture=capture, record=tmp_path / "games.jsonl", seed=0)
    step = batch.reset()
    while not step.done.any():
        step = batch.step(step.action_mask.argmax(axis=1))

    (record,) = read_records(tmp_path / "games.jsonl")
    RecordWriter(tmp_path / "named.jsonl", record.table).write(record.games, [names], [{}])
    (named,) = read_records(tmp_path / "named.jsonl")
    assert (named.table.capture, list(named.names)) == ("best", ["Ann", "Bo"])
