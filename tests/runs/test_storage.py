import codecs
import json
import shutil

import numpy as np
import pytest

import rlcourse
from rlcourse.debug import snapshot
from rlcourse.debug.kl.verdict import judge
from rlcourse.debug.targets import verdict as target_verdict
from rlcourse.runs.weights import to_arrays


@pytest.fixture
def folder(tmp_path, request):
    return shutil.copytree(request.config.rootpath / "tests/fixtures/run-1", tmp_path / "run")


def assert_same_tables(a, b):
    np.testing.assert_equal(a.tables, b.tables)


def test_a_format_1_run_opens_whole(folder):
    run = rlcourse.load(folder)
    assert (run.algo, run.config["env"], run.steps) == ("trpo", "Pendulum-v1", 800)
    assert len(run.tables["episodes"]["return"]) == 4
    assert judge(run.tables["kl_trace"]).ok
    obs = np.float32([0.6, 0.8, -2])
    assert (run.act(obs).item(), run.value(obs)) == pytest.approx((0.320955, 0.936496), rel=1e-4)


def test_a_format_1_run_on_pictures_opens_whole(request):
    run = rlcourse.load(request.config.rootpath / "tests/fixtures/run-1-pictures")
    picture = np.arange(360).astype(np.uint8).reshape(12, 10, 3)
    assert (run.act(picture), run.value(picture)) == pytest.approx((0, 0.635381), rel=1e-4)


SWING, SIGNAL = [0.6, 0.8, -2], {"speaker_0": np.full(3, 0.4), "listener_0": np.full(11, 0.2)}
SAID = {"speaker_0": 2, "listener_0": 1}


@pytest.mark.parametrize(
    ("algo", "obs", "action", "value"),
    [
        ("dqn", [0.1, 0.2, 0.05, -0.3], 0, -0.554857),
        ("td3", SWING, [-0.339774], -11.72597),
        ("sac-v1", SWING, [-0.512095], 8.00191),
        ("sac", SWING, [-0.882862], 1.811239),
        ("iql", SIGNAL, SAID, {"speaker_0": 1.560679, "listener_0": 0.347323}),
        ("maddpg", SIGNAL, SAID, {"speaker_0": 0.035289, "listener_0": -0.571610}),
    ],
)
def test_a_format_1_run_of_each_other_kind_of_agent_opens_whole(algo, obs, action, value, request):
    run = rlcourse.load(request.config.rootpath / f"tests/fixtures/run-1-{algo}")
    assert run.act(obs) == pytest.approx(action, rel=1e-4)
    assert run.value(obs) == pytest.approx(value, rel=1e-4)
    assert target_verdict.judge(run.tables["target_audit"]).ok
    assert run.tables["episodes"]["step"][-1] <= run.steps == 200


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        *(("a2c", env) for env in ("CartPole-v1", "Pendulum-v1", "Blackjack-v1")),
        ("dqn", "CartPole-v1"),
        *((algo, "Pendulum-v1") for algo in ("ddpg", "td3", "sac-v1", "sac")),
        ("iql", "mpe/simple_speaker_listener-v4"),
        ("maddpg", "mpe/simple_adversary-v3+continuous"),
    ],
)
def test_a_run_comes_back_as_it_was(algo, env, tmp_path, device):
    settings = {"steps": 300} | ({} if algo == "a2c" else {"warmup": 250, "hidden": (8,)})
    run = rlcourse.train(algo, env=env, device=device, out=tmp_path / "a" / "b", **settings)
    back = rlcourse.load(tmp_path / "a" / "b")
    assert back.config == run.config
    assert_same_tables(back, run)
    assert snapshot(to_arrays(run.agent)).changed(to_arrays(back.agent)) == []
    assert back.evaluate(3).returns == pytest.approx(run.evaluate(3).returns, rel=1e-3)


def test_tables_saved_again_by_a_spreadsheet_read_the_same(folder):
    before = rlcourse.load(folder)
    for path in folder.glob("*.csv"):
        header, rest = path.read_text().replace(",", ";").replace(".", ",").split("\n", 1)
        rest = rest.replace("400;", "400,0;")
        text = f"{header.upper()}\n{rest}\n".replace("\n", "\r\n")
        path.write_bytes(codecs.BOM_UTF8 + text.encode())
    assert_same_tables(rlcourse.load(folder), before)


@pytest.mark.parametrize(
    "name", ["run.json", "weights.safetensors", "episodes.csv", "kl_trace.csv"]
)
@pytest.mark.parametrize("share", [0, 0.5, None])
def test_a_damaged_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if share is not None:
        (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(rlcourse.UsageError, match=name) as caught:
        rlcourse.load(folder)
    assert "\n" not in str(caught.value)


def test_any_missing_or_mistyped_entry_of_run_json_is_refused(folder):
    record = json.loads((folder / "run.json").read_text())
    for key in record.keys() - {"checkpoint"}:  # only resuming reads that
        for broken in ({k: v for k, v in record.items() if k != key}, record | {key: [None]}):
            (folder / "run.json").write_text(json.dumps(broken))
            with pytest.raises(rlcourse.UsageError, match="damaged"):
                rlcourse.load(folder)
    (folder / "run.json").write_text(json.dumps(record | {"format": 3}))
    with pytest.raises(rlcourse.UsageError, match="Upgrade"):
        rlcourse.load(folder)


def test_a_failed_save_leaves_nothing(folder, tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(28, "No space left on device")

    run = rlcourse.load(folder)
    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    with pytest.raises(rlcourse.UsageError, match="No space"):
        run.save(tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
