import csv
import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from rlcourse import UsageError
from rlcourse.logs import files as curve_files
from rlcourse.logs.sets import gather

PLAIN = "step,return\n200,-1180.75\n1600,-640\n12000,-12.5\n"


def read(content, name="log.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return gather(name).curves


def play(envs, rounds):
    """(env steps so far, return) of each episode, counted apart from any monitor."""
    rng, totals, episodes = np.random.default_rng(0), np.zeros(envs.num_envs), []
    envs.seed(0)
    envs.reset()
    for done_rounds in range(1, rounds + 1):
        _, reward, done, _ = envs.step(rng.integers(2, size=envs.num_envs))
        totals += reward
        episodes += [(done_rounds * envs.num_envs, total) for total in totals[done]]
        totals[done] = 0
    envs.close()
    return episodes


def points(curve):
    return list(zip(curve.step.tolist(), curve.returns.tolist(), strict=True))


def monitored(name):
    return DummyVecEnv([lambda: Monitor(gym.make("CartPole-v1"), name)])


def test_a_monitor_file():
    expected = play(monitored("one"), 300)
    (curve,) = gather("one.monitor.csv").curves
    assert points(curve) == expected and curve.env == "CartPole-v1"


def test_the_files_of_one_vector_env_are_one_run():
    expected = play(make_vec_env("CartPole-v1", 4, monitor_dir="logs/a"), 400)
    Path("logs/a/progress.csv").write_text(PLAIN)
    for source in ("logs", "logs/a", "logs/a/*.monitor.csv"):
        found = gather(source)
        assert [points(curve) for curve in found.curves] == [expected]
        assert "one run" in found.notes[-1]


def test_numbered_files_from_different_times_are_seeds():
    play(monitored("0"), 200)
    play(monitored("1"), 100)
    Path("1.monitor.csv").write_text(Path("1.monitor.csv").read_text().replace(".0,", ".5,"))
    assert len(gather(".").curves) == 2


def test_vec_monitor_counts_the_steps_of_ended_episodes():
    expected = play(VecMonitor(DummyVecEnv([lambda: gym.make("CartPole-v1")] * 3), "vec"), 200)
    (curve,) = gather("vec.monitor.csv").curves
    returns = [total for _, total in expected]  # on CartPole, also the lengths
    assert points(curve) == list(zip(np.cumsum(returns), returns, strict=True))
    assert curve.env is None


def test_a_monitor_file_after_a_spreadsheet():
    expected = play(monitored("one"), 300)
    rows = list(csv.reader(Path("one.monitor.csv").read_text().splitlines()))
    rows = [[*rows[0], ""], rows[1], *([c.replace(".", ",") for c in r] for r in rows[:1:-1])]
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows(rows)
    (curve,) = read(text.getvalue().encode("utf-8-sig"))
    assert points(curve) == expected and curve.env == "CartPole-v1"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace(".", ","),
        "Résumé of my run,\n\n".encode("cp1252") + PLAIN.encode() + b",\n",
        PLAIN.replace("step,return", ' "Global Step" , "Episodic_Return" '),
        "Wall time,Step,Value\n1.5,200,-1180.75\n2.5,1600,-640\n3.5,12000,-12.5\n",
        "Wall time,Step,Value,Note\n1,200,-1180.75,a\n2,1600,-640\n3,12000,-12.5\nTotal,13800,0\n",
        "rollout/ep_rew_mean,time/total_timesteps\n-1180.75,200\n,900\n-640,1600\n-12.5,12000\n",
        "step,return\n12000,-12.5\n200,-1180.75\n1.6e3,\u2212640\n",
        'step,return\n200,"-1,180.75"\n"1,600",-640\n"12,000",-12.5\n',
        "step;return\n200;-1.180,75\n1.600;-640\n12.000;-12,5\n",
        "step;return\n200;-1\xa0180,75\n1 600;-640\n12'000;-12,5\n",
        "episode,length,reward\n1,200,-1180.75\n2,1400,-640\n3,10400,-12.5\n",
    ],
)
def test_every_spelling_reads_the_same(content):
    (curve,) = read(content)
    assert points(curve) == [(200, -1180.75), (1600, -640), (12000, -12.5)]


def test_three_decimals_between_commas_are_decimals():
    assert points(*read("step,return\n5,1.234\n")) == [(5, 1.234)]


def test_a_seed_column_holds_several_runs():
    a, b = read("Seed,step,return\n1.0,20,4\n2.0,10,5\n1.0,10,3\n")
    assert (a.seed, points(a), b.seed, points(b)) == ("1", [(10, 3), (20, 4)], "2", [(10, 5)])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("step;return\n5;7\n6;1.234\n", r"line 3: the return '1.234' could be 1.234 or 1234"),
        ('step,return\n5,"1,234"\n', "line 2.*could be"),
        ("step,return\n5,1\n6,nan\n", "line 3.*'nan'"),
        ("step,return\n5,1e999\n", "line 2"),
        ("step,return\n-5,1\n", "line 2.*whole number"),
        ("step,return\n5,1,5\n", "line 2.*3 cells"),
        ("step,return\n5,1\n6", "line 3.*1 cells"),
        ("r,l,t\n9,9,1\n,9,2\n", "line 3"),
        ("r,l,t\n#DIV/0!,9,1\n", "line 2"),
        ("step,return,return\n1,2,3\n", "several columns"),
        ("algo,seed,step,return\nppo,0,1,2\na2c,1,1,3\n", "differ in algorithm"),
        ("episode,return\n1,2\n", "no known column of env steps.*'episode', 'return'.*--x"),
        ("it,gain\n1,2\n", "no known format.*'it', 'gain'.*--y"),
        ("step,loss,value\n1,2,3\n", "no known format"),
        ("step,global_step,return\n1,2,3\n", "several columns of steps"),
        ("step,return\n10,1\n20,2\n10,3\n20,4\n", "line 4.*20 to 10.*column named seed"),
        ("steps,reward\n200,-1\n200,-2\n200,-3\n", "200 to 200.*--lengths 'steps'"),
        ("step,reward\n9,9\n9,9\n10,10\n10,10\n500,500\n", "--lengths 'step'"),
        ("steps,reward\n900,1\n400,2\n700,3\n300,4\n", "--lengths 'steps'"),
        ("step,return,tag\n5,1,loss\n5,2,entropy\n", "mixes 'entropy', 'loss'"),
        ("env,step,return\nA-v0,5,1\nB-v0,5,2\n", "differ in env"),
        ("seed,step,return\n0,1,2\n,2,3\n1,1,2\n,2,4\n", "line 3: the seed is empty"),
        (b"PK\x03\x04\x14\x00", "Save the sheet as a CSV"),
        ("", "no header"),
        (bytes(range(256)), "as text|no header"),
        ("step,return\n", "No episode"),
        ("seed,step,return\n" + "".join(f"{n},1,{n}\n" for n in range(201)), "201 runs"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, words):
    with pytest.raises(UsageError, match=words):
        read(content)


def test_a_huge_file_is_refused_unread():
    with Path("big.csv").open("wb") as file:
        file.truncate(curve_files.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="50 MB") as refusal:
        gather("big.csv")
    assert "tenth" not in str(refusal.value)  # a monitor's steps are the sum of all its rows


def logs_in(*folders):
    for number, folder in enumerate(folders):
        Path("logs", folder).mkdir(parents=True)
        Path("logs", folder, "log.csv").write_text(f"{PLAIN}13000,{number}\n")
    return gather("logs")


@pytest.mark.parametrize(
    ("folders", "words"),
    [
        (["PPO_1", "PPO_2", "DQN_1"], r"algorithm \(dqn, ppo\)"),
        (["ppo_vs_sac/ppo/a", "ppo_vs_sac/sac/a"], r"algorithm \(ppo, sac\)"),
        (["Acrobot-v1_1", "CartPole-v1_1"], r"env \(Acrobot-v1, CartPole-v1\)"),
        (["lr3/seed_0", "lr3/seed_1", "lr4/seed_0"], "Two runs with seed 0"),
    ],
)
def test_logs_whose_paths_name_other_experiments_are_not_pooled(folders, words):
    with pytest.raises(UsageError, match=words):
        logs_in(*folders)


def test_other_words_of_a_path_part_no_seeds():
    runs = logs_in("dqn/laptop/run-v1_seed0", "dqn/support/run-v2_seed1", "dqn/isaac/seed10")
    assert (len(runs.curves), runs.algo, runs.env) == (3, None, None)


def test_a_file_of_losses_among_the_logs_is_named_with_the_way_out():
    logs_in("a", "b")
    Path("logs/a/losses.csv").write_text("step,loss\n1,2\n")
    with pytest.raises(UsageError, match=r"losses\.csv.*with a pattern"):
        gather("logs")
    assert len(gather("logs/*/log.csv").curves) == 2
