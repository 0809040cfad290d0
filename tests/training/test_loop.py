"""The loop, on a stage and a loss term that the package does not know."""

import numpy as np
import pytest
import tensorflow as tf

from tfnpca._core.errors import InputError, TrainingError
from tfnpca._core.specs import flatten, nest
from tfnpca._layers.base import Stack
from tfnpca._training.batches import ShuffledBatches
from tfnpca._training.checkpoint import Checkpoints, read_checkpoint, require_same
from tfnpca._training.loop import Stage, train
from tfnpca._training.losses.base import Encoded, LossTerm
from tfnpca._training.monitor import Monitor, ProgressMonitor, Stopped
from tfnpca._training.objective import Objective, TrainingBlock
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule

X = np.random.default_rng(0).exponential(size=(200, 2)).astype(np.float32)


class Shift(TrainingBlock):
    def __call__(self, weights, state, h):
        z = h - weights["centre"]
        return Encoded(z, decode=None, log_prob=0.0, whitened=z)


class Squared(LossTerm):
    name = "squared"

    def __call__(self, encoded, state):
        return tf.reduce_sum(encoded.z**2, axis=1)


class Absolute(LossTerm):
    name = "absolute"

    def __call__(self, encoded, state):
        return tf.reduce_sum(tf.abs(encoded.z), axis=1)


class FindCentre(Stage):
    name = "centre"
    compiles = False

    def __init__(self, terms=None, steps=40, batch_size=20, is_bad=lambda step: False):
        terms = terms or (Squared(),)
        self.objective = Objective(Stack(), Shift(), terms, batch_size)
        self.schedule = Schedule(steps, batch_size, learning_rate=0.1, warmup_steps=0)
        self.initial_variables = {
            "weights": {"block": {"centre": np.zeros(2, np.float32)}},
            "state": self.objective.initial_state(statistics=None),
        }
        self.progress = {"calls": 0}
        self._batches = ShuffledBatches(len(X), batch_size, seed=0)
        self._is_bad = is_bad

    def batch(self, step):
        clean = X[self._batches.positions(step)]
        if self._is_bad(step):
            clean = clean * np.nan
        return {"clean": clean, "noise": np.zeros_like(clean)}

    def after_step(self, step, trainer):
        self.progress["calls"] += 1
        return False


class Recorder(Monitor):
    def __init__(self, stop_after=None):
        self.terms = {}
        self._stop_after = stop_after

    def on_step(self, step, terms):
        self.terms[step] = terms
        self.stop_requested = step == self._stop_after


def centre(stage, **run):
    return train(stage, Run(**run))["block"]["centre"]


@pytest.mark.parametrize(
    ("weights", "minimum"), [((1, 0), np.mean), ((0, 1), np.median)], ids=["mean", "median"]
)
def test_the_loop_minimises_the_weighted_sum_of_new_terms_and_logs_each(weights, minimum):
    stage = FindCentre((Squared(weights[0]), Absolute(weights[1])), steps=200, batch_size=200)
    monitor = Recorder()
    np.testing.assert_allclose(centre(stage, monitor=monitor), minimum(X, axis=0), atol=0.02)
    first = {"squared": np.sum(X**2) / 200, "absolute": np.sum(X) / 200}
    first["loss"] = np.dot(weights, list(first.values()))
    assert monitor.terms[1] == pytest.approx(first, rel=1e-5)


def test_a_stopped_stage_resumes_to_the_same_weights_and_progress(tmp_path):
    path = tmp_path / "checkpoint.npz"
    expected = centre(FindCentre())
    with pytest.raises(Stopped, match="step 14"):
        centre(FindCentre(), monitor=Recorder(stop_after=13), checkpoints=Checkpoints(path, {}))

    header, arrays = read_checkpoint(path)
    stage = FindCentre()
    monitor = Recorder()
    resumed = centre(stage, monitor=monitor, checkpoints=Checkpoints(path, header, nest(arrays)))
    np.testing.assert_array_equal(resumed, expected)
    assert list(monitor.terms) == list(range(15, 41))
    assert stage.progress["calls"] == 40


def test_a_stage_can_end_early_and_is_then_not_run_again(tmp_path):
    class Early(FindCentre):
        def after_step(self, step, trainer):
            return step == 5

    checkpoints = Checkpoints(tmp_path / "checkpoint.npz", {})
    monitors = [Recorder(), Recorder()]
    first, second = (centre(Early(), monitor=m, checkpoints=checkpoints) for m in monitors)
    assert [len(monitor.terms) for monitor in monitors] == [5, 0]
    np.testing.assert_array_equal(first, second)


def test_a_bad_batch_changes_nothing_and_persistent_ones_stop_the_run(tmp_path):
    class Keeper(Checkpoints):
        def save(self, stage, snapshot):
            values = flatten(snapshot["variables"]).values()
            variables[snapshot["step"]] = np.concatenate([np.ravel(value) for value in values])

    variables = {}
    stage = FindCentre(is_bad=lambda step: step == 2 or step >= 5)
    with pytest.raises(TrainingError, match=r"25 steps in a row, up to step 30.*learning rate"):
        centre(stage, checkpoints=Keeper(tmp_path / "unused", {}, interval=0))
    assert np.array_equal(variables[2], variables[3])
    assert not np.array_equal(variables[3], variables[4])
    assert np.array_equal(variables[5], variables[30])


def test_progress_is_whole_lines_where_there_is_no_terminal(capsys):
    centre(FindCentre(), monitor=ProgressMonitor())
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].startswith("step 1/40  loss ")
    assert lines[-1].startswith("step 40/40  loss ")


def test_a_damaged_checkpoint_and_another_run_are_refused(tmp_path):
    (tmp_path / "checkpoint.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match="is damaged"):
        read_checkpoint(tmp_path / "checkpoint.npz")
    with pytest.raises(InputError, match="steps was 5 and is now None"):
        require_same({"seed": 0, "steps": 5}, {"seed": 0, "steps": None})


def test_a_batch_is_a_function_of_the_seed_and_the_step():
    batches, again, other = (ShuffledBatches(100, 30, seed) for seed in (0, 0, 1))
    seen = [batches.positions(step) for step in range(10)]
    np.testing.assert_array_equal(seen[7], again.positions(7))
    assert batches.rng(7).random() == again.rng(7).random() != batches.rng(8).random()
    assert not np.array_equal(seen[7], other.positions(7))
    assert np.bincount(np.concatenate(seen)).tolist() == [3] * 100  # though 30 does not divide 100


def test_the_second_half_of_a_batch_has_neighbors_of_the_first():
    neighbors = (np.arange(100)[:, None] + [1, 2]) % 100
    positions = ShuffledBatches(100, 31, 0, neighbors).positions(3)
    assert len(positions) == 31
    assert set((positions[15:30] - positions[:15]) % 100) == {1, 2}


@pytest.mark.parametrize("good", [3, 0])
def test_a_short_stage_that_ends_on_skipped_steps_has_diverged_also_when_resumed(good, tmp_path):
    checkpoints = Checkpoints(tmp_path / "checkpoint.npz", {})
    for _ in range(2):
        with pytest.raises(TrainingError, match=f"{10 - good} steps in a row, up to step 10"):
            centre(FindCentre(steps=10, is_bad=lambda step: step >= good), checkpoints=checkpoints)


def test_one_bad_batch_at_the_end_is_only_skipped():
    assert (centre(FindCentre(steps=10, is_bad=lambda step: step == 9)) > 0).all()


def test_two_terms_with_one_name_are_refused():
    with pytest.raises(ValueError, match="Two loss terms are named 'squared'"):
        FindCentre((Squared(1.0), Squared(2.0)))


@pytest.mark.parametrize("reserved", ["loss", "index", "stop", "finite", "block"])
def test_a_term_cannot_have_a_name_that_the_loop_uses(reserved):
    class Clashing(Squared):
        name = reserved

    with pytest.raises(ValueError, match=f"cannot be named '{reserved}'"):
        FindCentre((Clashing(),))
