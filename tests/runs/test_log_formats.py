"""Other libraries' logs. Stable-Baselines3 writes its own, and the rest follow real exports."""

import csv
import io
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor

from rlcourse import UsageError
from rlcourse.logs.columns import Columns
from rlcourse.logs.sets import gather
from rlcourse.runs.curves import ROWS, SINCE_LAST_ROW, logged_like


def write(name, *rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(rows) + "\n")
    return name


def points(curve):
    return list(zip(curve.step.tolist(), curve.returns.tolist(), strict=True))


def monitor(name, lengths, start=0.0, pace=0.01, env="CartPole-v1"):
    rows = (f"{n},{n},{t:.6f}" for n, t in zip(lengths, np.cumsum(lengths) * pace, strict=True))
    return write(name, "#" + json.dumps({"t_start": start, "env_id": env}), "r,l,t", *rows)


class Tells(gym.Wrapper):
    def step(self, action):
        *step, _ = self.env.step(action)
        return *step, {"reward": -7, "step": 3, "seed": "a, b", "score": np.zeros((2, 2))}


def play(env, episodes):
    for seed in range(episodes):
        env.reset(seed=seed)
        while not any(env.step(seed % 2)[2:4]):
            pass
    env.close()
    return env.get_episode_lengths()


def test_a_monitors_further_columns_mean_nothing():
    keywords = ("reward", "step", "seed", "score")
    lengths = play(Monitor(Tells(gym.make("CartPole-v1")), "a", info_keywords=keywords), 6)
    (curve,) = gather("a.monitor.csv").curves
    assert points(curve) == list(zip(np.cumsum(lengths), lengths, strict=True))
    assert set(gather("a.monitor.csv", Columns(y="reward")).curves[0].returns) == {-7}


@pytest.mark.parametrize("first_overrides", [True, False])
def test_a_resumed_monitor_goes_on(first_overrides):
    lengths = play(Monitor(gym.make("CartPole-v1"), "a", override_existing=first_overrides), 40)
    later = Monitor(Tells(gym.make("CartPole-v1")), "a", True, (), ("reward",), False)
    lengths += play(later, 25)
    (curve,) = gather("a.monitor.csv").curves
    assert points(curve) == list(zip(np.cumsum(lengths), lengths, strict=True))


def test_all_the_logs_of_a_training_are_one_run():
    env = Monitor(gym.make("CartPole-v1"), "logs/train")
    tester = Monitor(gym.make("CartPole-v1"), "logs/eval")
    model = A2C("MlpPolicy", env, seed=0, stats_window_size=5, n_steps=50, device="cpu")
    model.set_logger(configure("logs", ["csv"]))
    callback = EvalCallback(tester, n_eval_episodes=2, eval_freq=130, log_path="logs", verbose=0)
    model.learn(400, callback, log_interval=1)
    for opened in (env, tester, model.logger):
        opened.close()

    for source in ("logs", "logs/*", "."):
        found = gather(source)
        (episodes,) = found.curves
        assert episodes.returns.tolist() == env.get_episode_rewards()
        assert all(name in " ".join(found.notes) for name in ("eval.monitor", "progress", ".npz"))

    (means,) = (progress := gather("logs/progress.csv")).curves
    assert (means.window, means.steps) == (100, 400)
    (ours,) = logged_like([episodes], progress.with_window(5).curves)
    np.testing.assert_allclose(points(ours), [p for p in points(means) if p[0] <= episodes.steps])

    (tests,) = gather("logs/evaluations.npz").curves
    (logged,) = gather("logs/progress.csv", Columns(y="eval/mean_reward")).curves
    expected = np.reshape(tester.get_episode_rewards(), (3, 2)).mean(1)
    assert points(tests) == points(logged) == list(zip([130, 260, 390], expected, strict=True))
    assert tests.evaluation and logged.evaluation
    assert gather("logs/eval.monitor.csv").curves[0].evaluation


@pytest.mark.parametrize(
    "name", ["eval.monitor.csv", "test_env.monitor.csv", "../evalLogs/monitor.csv"]
)
def test_an_evaluations_monitor_is_no_seed(name):
    for seed in range(3):
        monitor(f"test_lr/{seed}/train/monitor.csv", [10 + seed, 20])
        monitor(f"test_lr/{seed}/train/{name}", [500, 500 - seed])
    assert [curve.steps for curve in gather("test_lr").curves] == [30, 31, 32]


def test_numbered_monitors_are_one_run_only_if_they_step_together():
    monitor("0.monitor.csv", [100, 200, 300])
    monitor("1.monitor.csv", [150, 250, 200], start=0.01)
    assert [curve.steps for curve in gather(".").curves] == [1200]
    monitor("1.monitor.csv", [150, 250, 200], pace=0.02)  # a seed in another process
    assert [curve.steps for curve in gather(".").curves] == [600, 600]
    monitor("1.monitor.csv", [150, 250, 200], env="Acrobot-v1")
    with pytest.raises(UsageError, match=r"differ in env \(CartPole-v1, Acrobot-v1\)"):
        gather(".")


def test_a_monitor_sorted_by_return_is_refused():
    write("a.monitor.csv", "r,l,t", *(f"{n},{n},{n * 7 % 11}" for n in range(1, 12)))
    with pytest.raises(UsageError, match="not in the order"):
        gather("a.monitor.csv")


def test_an_npz_is_never_unpickled():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    np.savez("a.npz", timesteps=[1], results=np.array([[Trap()]]))
    Path("b.npz").write_bytes(pickle.dumps(Trap()))
    np.savez("c.npz", weights=[1])
    np.savez("d.npz", timesteps=[1, 2], results=[[1]])
    for name in "abcd":
        with pytest.raises(UsageError, match=r"no evaluations\.npz"):
            gather(f"{name}.npz")
    assert not Path("sprung").exists()


def test_spinning_up():
    header = "Epoch\tAverageEpRet\tMaxEpRet\tAverageTestEpRet\tEpLen\tTotalEnvInteracts"
    rows = "0\tnan\tnan\t1\tnan\t4000", "1\t-5.5\t9\t2\t150.0\t8000"
    write("exp/exp_s0/progress.txt", header, *rows)
    (curve,) = gather("exp").curves
    assert (points(curve), curve.window) == ([(8000, -5.5)], SINCE_LAST_ROW)
    assert gather("exp", Columns(y="AverageTestEpRet")).curves[0].evaluation


@pytest.mark.parametrize(
    ("name", "window", "evaluation"),
    [
        ("run-PPO_1-tag-rollout_ep_rew_mean (2).csv", 100, False),
        ("run-a-tag-charts_episodic_return.csv", 1, False),
        ("run-PPO_1-tag-eval_mean_reward.csv", 1, True),
        ("PPO_1.csv", None, False),
    ],
)
def test_tensorboard_names_the_scalar_in_the_files_name(name, window, evaluation):
    (curve,) = gather(write(name, "Wall time,Step,Value", "1.5,10,3", "2.5,20,4")).curves
    assert points(curve) == [(10, 3), (20, 4)]
    assert (curve.window, curve.evaluation) == (window, evaluation)


def test_a_scalar_that_is_no_return_is_asked_about():
    name = write("run-a-tag-rollout_ep_len_mean.csv", "Wall time,Step,Value", "1.5,10,3")
    with pytest.raises(UsageError, match="'rollout_ep_len_mean'"):
        gather(name)
    assert points(*gather(name, Columns(y="Value")).curves) == [(10, 3)]


def wandb(x, lines, spread=0):
    """`lines` has each line's value by step."""
    rows = [[x, *(name + end for name in lines for end in ("", "__MIN", "__MAX"))]]
    for step in sorted({step for line in lines.values() for step in line}):
        ends = (0, -spread, spread)
        rows.append(
            [step, *(v[step] + d if step in v else "" for v in lines.values() for d in ends)]
        )
    with Path("export.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return "export.csv"


def test_wandb_has_a_column_for_each_run():
    lines = {"a - _step": {10: 0}, "a - rollout/ep_rew_mean": {10: 1, 30: 2}}
    lines |= {"b - c - _step": {20: 0}, "b - c - rollout/ep_rew_mean": {20: 3, 30: 4}}
    a, b = gather(wandb("global_step", lines, spread=1)).curves
    assert (points(a), points(b)) == ([(10, 1), (30, 2)], [(20, 3), (30, 4)])
    assert (b.name, b.window) == ("export.csv (b - c)", 100)
    assert len(gather(wandb("Step", {"a - gain": {5: 1}}), Columns(y="gain")).curves) == 1


@pytest.mark.parametrize(
    ("x", "names", "words"),
    [
        ("Step", ["a - loss", "a - gain"], "'loss', 'gain'.*--y"),
        ("Relative Time (Process)", ["a - return"], "Relative Time.*--x"),
        ("Step", ["algo: ppo - return"], "mean of a group"),
        ("Step", ["Ant-v4__ppo__1 - return", "Hopper-v4__ppo__1 - return"], "differ in env"),
    ],
)
def test_wandb_exports_that_hold_no_seeds(x, names, words):
    with pytest.raises(UsageError, match=words):
        gather(wandb(x, {name: {10: 1} for name in names}, spread=1))


def test_named_columns():
    name = write("a.csv", "My run, of Monday", "Runde;Länge;Gewinn", "1;10;1,5", "2;30;2,5")
    (summed,) = gather(name, Columns(y="gewinn", lengths="Länge")).curves
    (counted,) = gather(name, Columns(x="Runde", y="Gewinn")).curves
    assert points(summed) == [(10, 1.5), (40, 2.5)]
    assert (points(counted), counted.axis) == ([(1, 1.5), (2, 2.5)], ROWS)
    write(name, "Episode,score", "10,1", "20,2")
    assert gather(name, Columns(x="episode")).curves[0].axis == ROWS


def test_stuck_seeds_are_no_copies():
    for seed in range(3):
        write(f"stuck/{seed}.csv", "step,return", *(f"{200 * n},-200" for n in range(1, 9)))
        write(f"copies/{seed}.csv", "step,return", *(f"{200 * n},{n}" for n in range(1, 9)))
    assert [len(gather(folder).curves) for folder in ("stuck", "copies")] == [3, 1]


def saved(rng, rows):
    """The rows, as some spreadsheet might save them."""
    delimiter = rng.choice([",", ";", "\t"])
    mark = "," if delimiter == ";" else "."
    case = rng.choice([str, str.upper, str.title])
    body = [[str(cell).replace(".", mark) for cell in row] for row in rows[1:]]
    text = io.StringIO()
    quoting, ending = int(rng.integers(2)), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    title = [["Résumé"], []][: rng.integers(3)]
    writer.writerows([*title, list(map(case, rows[0])), *body, []])
    Path("log.csv").write_bytes(
        text.getvalue().encode(rng.choice(["utf-8-sig", "utf-16", "cp1252"]))
    )
    return "log.csv"


@pytest.mark.parametrize("seed", range(40))
def test_any_curve_survives_any_format_and_spreadsheet(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 500, rng.integers(1, 60))
    step, returns = lengths.cumsum(), rng.normal(0, 900, len(lengths)).round(2)
    formats = [
        {"step": step, "return": returns, "length": lengths},
        {"episode": range(len(step)), "length": lengths, "episode_reward": returns},
        {"r": returns, "l": lengths, "t": step / 4, "reward": lengths, "step": lengths},
        {"time/total_timesteps": step, "rollout/ep_rew_mean": returns, "eval/mean_reward": step},
        {"AverageEpRet": returns, "EpLen": lengths, "TotalEnvInteracts": step},
        {"Wall time": step / 4, "Step": step, "Value": returns},
        {"Step": step, "a - return": returns, "a - return__MIN": step, "a - return__MAX": step},
    ]
    for table in formats:
        names = rng.permutation(list(table)).tolist()
        rows = [names, *zip(*(table[name] for name in names), strict=True)]
        (curve,) = gather(saved(rng, rows)).curves
        assert points(curve) == list(zip(step, returns, strict=True)), names


@pytest.mark.parametrize("seed", range(20))
def test_lengths_and_restarts_never_pass_for_steps(seed):
    rng = np.random.default_rng(seed)
    lengths = np.minimum(rng.integers(8, 30, 200) + np.arange(200) * rng.integers(5), 500)
    twice = np.concatenate([part.cumsum() for part in np.split(lengths, [rng.integers(20, 180)])])
    for column in (lengths, np.sort(lengths), twice):
        name = rng.choice(["step", "steps", "timesteps"])
        with pytest.raises(UsageError, match="--lengths"):
            gather(write("a.csv", f"{name},reward", *(f"{n},1" for n in column)))


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_file_is_read_or_refused(seed):
    rng = np.random.default_rng(seed)
    np.savez("a.npz", timesteps=[10, 20], results=[[1, 2], [3, 4]])
    plain = write("a.csv", "seed,step,return", "0,10,1.5", "0,20,2", "1,10,3")
    for name in (
        "a.npz",
        plain,
        monitor("a.monitor.csv", [9, 8]),
        wandb("Step", {"a - score": {5: 1}}),
    ):
        whole = Path(name).read_bytes()
        for _ in range(10):
            at, junk = rng.integers(len(whole)), rng.choice(list(b'\n",;-e0\0#')).item()
            Path(name).write_bytes(whole[:at] + bytes([junk]) + whole[at + rng.integers(4) :])
            try:
                curves = gather(name).curves
            except UsageError:
                continue
            assert all(
                (np.diff(c.step) >= 0).all() and np.isfinite(c.returns).all() for c in curves
            )
