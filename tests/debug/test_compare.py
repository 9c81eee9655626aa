import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rlcourse
from benchmarks.bands import SINGLE_AGENT
from benchmarks.bugs import BUGS
from benchmarks.compare import FRESH_SEEDS, cut
from rlcourse import UsageError, algos, compare
from rlcourse.cli import main
from rlcourse.core.returns import gae
from rlcourse.debug.comparison.bands import Band, find_band, shipped_bands
from rlcourse.debug.comparison.verdict import FALSE_ALARM, against_band
from rlcourse.logs.sets import CurveSet
from rlcourse.runs.curves import INCIDENTAL, Curve, checkpoints, sampled

BAND = find_band("ppo", "CartPole-v1")


def like_band(rows, scale=1.0, **changes):
    """Runs with the curves of some of the band's own seeds."""
    config, facts = BAND.config | changes, (int(BAND.at[-1]), "ppo", BAND.env)
    return [
        Curve(f"run {i}", BAND.at, BAND.returns[i] * scale, *facts, str(i), config) for i in rows
    ]


def kinds(result):
    return [finding.kind for finding in result.findings]


def write_csvs(folder, curves):
    Path(folder).mkdir()
    for curve in curves:
        rows = (f"{s:.0f},{r}\n" for s, r in zip(curve.step, curve.returns, strict=True))
        Path(folder, f"{curve.seed}.csv").write_text("step,return\n" + "".join(rows))


@pytest.fixture(scope="module")
def short_runs():
    return [rlcourse.train("trpo", seed=seed, steps=6000, progress=False) for seed in range(3)]


@pytest.mark.parametrize("algo", SINGLE_AGENT)
def test_each_algorithm_has_a_band_of_its_present_defaults(algo):
    defaults = json.loads(json.dumps(dataclasses.asdict(algos.module_of(algo).Config())))
    band = find_band(algo, defaults["env"])
    trained = {name: x for name, x in band.config.items() if name not in INCIDENTAL}
    assert trained.items() <= defaults.items(), f"Run: python -m benchmarks.bands {algo}"
    assert len(set(band.seeds)) == len(band.returns) >= 24
    assert not set(band.seeds) & set(FRESH_SEEDS)


def test_a_band_survives_its_text(short_runs):
    band = Band.of([Curve.of(run) for run in short_runs])
    stored = json.loads(band.text({}))
    assert stored["seeds"] == [0, 1, 2] and stored["config"]["steps"] == 6000
    assert np.isnan(band.returns).any()
    assert sum(stored["endings"][0][1::3]) == len(short_runs[0].tables["episodes"]["step"])
    np.testing.assert_array_equal(np.array(stored["returns"], float), band.returns)


@pytest.mark.parametrize("band", shipped_bands(), ids=lambda band: band.algo)
def test_a_bands_episodes_give_its_checkpoints(band):
    again = sampled(band.curves(), band.at)
    if band.algo == "a3c":  # its workers race, so its episodes may be from a second run of a seed
        assert stats.mannwhitneyu(again.mean(1), band.returns.mean(1)).pvalue > 0.01
    else:
        np.testing.assert_allclose(again, band.returns, atol=0.101)


def test_the_measured_bugs_still_fit_their_algorithms():
    for bug in BUGS:
        rlcourse.train(bug.algo, progress=False, **bug.rules | {"steps": 64})


def test_sampling_by_hand():
    curve = Curve("", np.array([15, 20, 35, 99]), np.array([1.0, 3, 7, 100]), 99)
    values = sampled([curve], np.array([10, 20, 30, 40]))
    np.testing.assert_array_equal(values, [[np.nan, 2, 2, 7]])


def test_real_runs_are_within_and_a_wrong_sign_is_below(short_runs):
    right = compare(short_runs)
    assert (right.outcome, right.ok, kinds(right)) == ("within", True, ["within-band", "short"])
    bug = {"advantages": lambda *inputs: -gae(*inputs), "steps": 6000, "progress": False}
    wrong = compare([rlcourse.train("trpo", seed=seed, **bug) for seed in range(3)])
    assert (wrong.outcome, wrong.side, wrong.bugs) == ("outside", "below", ["below-band"])


def test_a_short_trpo_run_is_the_start_of_a_long_one(short_runs):
    """Which is why its `steps` is no other setting. And its summary is the long one's start."""
    start = Curve.of(rlcourse.train("trpo", seed=0, steps=3000, progress=False))
    at = checkpoints(6000)[:25]
    np.testing.assert_array_equal(*sampled([start, Curve.of(short_runs[0])], at))


@pytest.mark.parametrize(
    ("count", "scale", "outcome", "side", "words"),
    [
        (1, 0.3, "too-few", None, f"1 lies below all {len(BAND.seeds)} reference seeds"),
        (2, 0.3, "too-few", None, "Train 1 more"),
        (2, 1, "too-few", None, "Too few seeds to tell"),
        (3, 0.3, "outside", "below", "Outside the band, below"),
        (3, 1, "within", None, "does not prove"),
        (5, 2, "outside", "above", "no proof of a bug"),
    ],
)
def test_the_three_answers(count, scale, outcome, side, words):
    result = compare(like_band(range(count), scale))
    assert (result.outcome, result.side) == (outcome, side)
    assert words in result.verdict and result.headline in repr(result)
    assert result.ok == (outcome != "too-few" and side != "below")
    assert result.plot().png()


def test_a_fast_start_does_not_hide_a_collapse():
    curves = like_band(range(3))
    for curve in curves:
        curve.returns[:] = [500] * 45 + [100 + int(curve.seed)] * 5
    assert compare(curves).side == "below"


def test_splits_of_the_bands_raise_few_false_alarms():
    rng, alarms = np.random.default_rng(0), []
    for band in shipped_bands():
        for _ in range(100):
            rows, count = rng.permutation(band.returns), rng.integers(4, 11)
            end = int(rng.uniform(0.2, 1) * band.at[-1])
            runs = [cut(Curve("", band.at, row, 0), end) for row in rows[:count]]
            rest = dataclasses.replace(band, returns=rows[count:])
            alarms.append(against_band(CurveSet(runs, []), rest).outcome == "outside")
    assert stats.binomtest(sum(alarms), len(alarms), FALSE_ALARM, "greater").pvalue > 0.01


def test_other_settings_are_named_and_no_bug_is_claimed():
    result = compare(like_band(range(3), 0.3, steps=50_000, clip=0.9, device="cuda"))
    assert (result.outcome, result.bugs, result.ok) == ("outside", [], False)
    assert result.headline.endswith("with other settings")
    assert list(result.numbers["other_settings"]) == ["steps", "clip"]
    assert "clip=0.9 (band: 0.2)" in result.verdict and "Annealing" in result.verdict


def test_unfinished_runs_are_cut_or_left_out():
    *whole, last = like_band(range(4))
    for others, steps, end, words in (
        (whole[:2], 70_000, 70_000, "Kept, unfinished"),
        (whole[:2], 9_000, 100_000, "Left out, as shorter than the rest"),
        (whole, 70_000, 100_000, "Left out, as shorter than the rest"),
    ):
        result = compare([*others, dataclasses.replace(cut(last, steps), stopped="interrupted")])
        assert result.at[-1] == end and f"{words}: run 3" in result.verdict
    # Leaving out a run for having done well early would hold the rest against a fair band.
    assert compare([*whole, dataclasses.replace(cut(last, 9_000), stopped="until")]).at[-1] == 8000


def test_longer_runs_are_judged_as_far_as_the_band_goes():
    longer = [dataclasses.replace(curve, steps=10**6) for curve in like_band(range(3))]
    assert "long" in kinds(compare(longer))


def test_a_seed_counts_once(short_runs):
    run = short_runs[0]
    run.save("a")
    shutil.copytree("a", "b")
    result = compare([run, "a", "./a", "b", "b/episodes.csv"])
    assert result.outcome == "too-few" and len(result.scores[0]) == 1
    assert "same run or seed" in result.verdict


@pytest.mark.parametrize(
    ("runs", "keywords", "words"),
    [
        (like_band([0]) + like_band([1], clip=0.3), {}, r"differ in clip \(0.2, 0.3\)"),
        (like_band([0]) + like_band([0], 0.5), {}, "seed 0 have different curves"),
        ([*like_band([0]), dataclasses.replace(*like_band([1]), algo="a2c")], {}, "in algorithm"),
        ([*like_band([0]), dataclasses.replace(*like_band([1]), env="X-v0")], {}, "in env"),
        ([dataclasses.replace(*like_band([1]), env="X-v0")], {}, "no band.*sac.*two sets"),
        ([dataclasses.replace(*like_band([1]), env=None)], {}, "give --env"),
        ([dataclasses.replace(*like_band([1]), steps=500)], {}, "share no checkpoint"),
        (like_band([0]), {"env": "Pendulum-v1"}, "not on Pendulum-v1"),
        (like_band([0]), {"other": like_band([1]), "algo": "ppo"}, "pick a band"),
        (like_band([0]), {"other": dataclasses.replace(*like_band([1]), env="X")}, "one env"),
        ([], {}, "no runs"),
        ([1.5], {}, "not float"),
        ("nowhere*", {}, "not a folder or a file"),
        (".", {}, "holds no runs"),
    ],
)
def test_refusals(runs, keywords, words):
    with pytest.raises(UsageError, match=words):
        compare(runs, **keywords)


def test_a_sweep_and_its_folder(short_runs):
    for run in short_runs:
        run.save(f"sweep/seed{run.config['seed']}")
    sweep = rlcourse.sweep("trpo", seeds=3, steps=6000, out="sweep", progress=False)
    for source in (sweep, "sweep", "sweep/*"):
        np.testing.assert_array_equal(compare(source).scores[0], compare(short_runs).scores[0])

    sweep.jobs[2].status, sweep.jobs[2].run = "failed", None
    shutil.rmtree("sweep/seed2")
    record = json.loads(Path("sweep/sweep.json").read_text())
    record["jobs"]["seed2"] = sweep.jobs[2].record()
    Path("sweep/sweep.json").write_text(json.dumps(record))
    for source in (sweep, "sweep", "sweep/*"):
        assert "1 of the 3 runs in" in compare(source).verdict


def test_two_sets_against_scipy():
    first, second = like_band(range(10)), like_band(range(12), 0.9, clip=0.1)
    a, b = (np.array([curve.returns.mean() for curve in side]) for side in (first, second))
    result = compare(first, second)
    numbers, test = result.numbers, stats.mannwhitneyu(a, b, method="exact")
    assert numbers["iqm"] == pytest.approx([stats.trim_mean(x, 0.25) for x in (a, b)])
    assert numbers["difference"] == pytest.approx(numbers["iqm"][0] - numbers["iqm"][1])
    assert numbers["probability_of_improvement"] == pytest.approx(test.statistic / 120)
    assert numbers["p_value"] == pytest.approx(test.pvalue)
    assert 0 < numbers["difference_interval"][0] < numbers["difference"]
    assert (result.outcome, result.side, result.findings) == ("different", "above", ())
    assert "B: 12 runs of ppo with clip=0.1" in result.verdict and result.plot().png()
    assert compare(second, first).headline == "B scores higher"


def test_two_sets_with_little_to_go_on():
    for count, outcome in ((1, "too-few"), (3, "too-few"), (4, "different")):
        result = compare(like_band(range(count)), like_band(range(count), 0.1))
        assert result.outcome == outcome and result.plot().png()
        assert (result.numbers["difference_interval"] is None) == (count == 1)
    same = compare(like_band(range(5)), like_band(range(5)))
    assert same.outcome == "unclear" and {"same-runs", "few-seeds"} <= set(kinds(same))


def test_two_sets_are_cut_to_the_same_steps():
    result = compare(like_band(range(4)), [cut(curve, 50_000) for curve in like_band(range(4))])
    assert result.numbers["difference"] == 0 and "short" in kinds(result)


def test_the_command(capsys):
    def run(*argv):
        status = main(["compare", *argv, "--json"])
        return status, json.loads(capsys.readouterr().out)

    write_csvs("good", like_band(range(4)))
    write_csvs(r"bad $x^$ [1]", like_band(range(4), 0.3))
    band = "--algo", "PPO", "--env", "CartPole-v1"
    status, record = run("good", *band)
    assert (status, record["verdict"], record["figure"]) == (0, "within", "compare.png")
    assert "another library" in record["message"]
    status, record = run("bad $x^$ [1]", *band)
    assert (status, record["side"], record["figure"]) == (1, "below", "compare-2.png")
    status, record = run("good/*.csv", "bad $x^$ [1]", "--out", "two.svg")
    assert (status, record["verdict"], record["probability_of_improvement"]) == (0, "different", 1)

    files = [f"good/{n}.csv" for n in range(3)]
    for argv, sizes in [
        ([*files, *band], [3, len(BAND.seeds)]),
        ([*files[:2], *band], [2, len(BAND.seeds)]),
        (files[:2], [1, 1]),
        ([*files[:2], "--against", files[2]], [2, 1]),
    ]:
        assert list(map(len, run(*argv)[1]["scores"])) == sizes


def test_the_command_refuses_in_one_line(capsys):
    write_csvs("good", like_band(range(3)))
    Path("taken.png").write_text("mine")
    for argv in (["good"], ["good", "good", "--out", "taken.png"], ["missing"], []):
        assert main(["compare", *argv]) == 2
        output = capsys.readouterr()
        assert not output.out and output.err.count("\n") == 1
    assert Path("taken.png").read_text() == "mine" and not Path("compare.png").exists()


def test_two_sets_with_the_same_settings_are_told_apart(short_runs):
    curves = [Curve.of(run) for run in short_runs[:2]]
    result = compare(short_runs[0], short_runs[1])
    assert all(curve.name in label for curve, label in zip(curves, result.labels, strict=True))
