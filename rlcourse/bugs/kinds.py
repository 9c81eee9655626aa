"""The kinds of silent bug, in the order in which findings are ranked: causes before symptoms."""

from typing import NamedTuple


class Kind(NamedTuple):
    """`explains` lists the kinds whose symptoms this one causes. They are then not reported."""

    title: str
    fix: str
    lesson: str  # its name
    explains: tuple[str, ...] = ()


ENDINGS = ("missing-done-mask", "autoreset-transition", "truncation-as-termination")
_WRONG_ROWS = (*ENDINGS, "sample-mismatch", "ratio-not-one", "max-for-taken-action")

KINDS = {
    "obs-stale": Kind(
        "the agent works from an old observation",
        "Take the new observation from every step and every reset, after storing the transition.",
        "the_loop",
        ("obs-aliased", *_WRONG_ROWS),
    ),
    "obs-aliased": Kind(
        "stored observations share one array, which is overwritten",
        "Store a copy of each observation, or rebind the name and leave the array alone.",
        "tensors",
        _WRONG_ROWS,
    ),
    "optimizer-wrong-params": Kind(
        "the optimizer does not hold the weights that the loss trains",
        "Build the networks first, give an optimizer each weight that must learn, and step it.",
        "tensors",
        ("grad-cut", "grad-aliased", "target-stale", "ratio-frozen"),
    ),
    "grad-aliased": Kind(
        "the gradient that is applied is not the sum of those computed",
        "Clone a gradient that you keep or hand over, and add to the sum in place.",
        "a3c",
        ("grad-cut",),
    ),
    "grad-cut": Kind(
        "a loss does not reach the weights that it should train",
        "Keep the path from weights to loss in torch, with no detach, no_grad or item on it. "
        "Draw with rsample where the gradient passes through an action.",
        "tensors",
        ("ratio-frozen", "missing-tanh-correction"),
    ),
    "grad-not-cleared": Kind(
        "old gradients are applied again",
        "Call zero_grad for these weights just before the backward pass that is meant for them.",
        "tensors",
    ),
    "target-update-reversed": Kind(
        "the target update runs the wrong way",
        "Write into the target: target = (1 - tau) * target + tau * online, with a small tau.",
        "ddpg",
        ("target-stale", "ratio-frozen"),
    ),
    "ratio-frozen": Kind(
        "the old log-probability follows the new policy, so the clip never acts",
        "Record the log-probabilities while acting, and keep them for all epochs.",
        "ppo",
        ("target-aliased",),
    ),
    "target-aliased": Kind(
        "the target network is the online network",
        "Make the target with copy.deepcopy, and update it by copying values into it.",
        "ddpg",
    ),
    "target-stale": Kind(
        "a target network is never updated",
        "Write into every tensor of the target in place, with load_state_dict, copy_ or lerp_.",
        "ddpg",
    ),
    "broadcast-loss": Kind(
        "two batch vectors broadcast into a matrix",
        "Give both the same shape, for instance with squeeze(-1), and assert it.",
        "tensors",
        ("ratio-not-one", "sample-mismatch", "wrong-axis", *ENDINGS),
    ),
    "wrong-axis": Kind(
        "an operation runs over the batch, and not over the actions",
        "Name the last axis: dim=-1.",
        "tensors",
        ("ratio-not-one", "sample-mismatch", *ENDINGS),
    ),
    "probs-as-logits": Kind(
        "probabilities are taken for logits",
        "Drop the first softmax, or pass its result as probs=.",
        "reinforce",
        ("ratio-not-one",),
    ),
    "train-mode-noise": Kind(
        "a layer is in training mode where it should not be",
        "Call eval() on a network while it acts or computes targets, or take the layer out.",
        "dqn",
        ("ratio-not-one", *ENDINGS),
    ),
    "max-for-taken-action": Kind(
        "the best action's value is fitted, and not the taken one's",
        "Select with the stored action: q.gather(-1, action.unsqueeze(-1)).",
        "dqn",
        ("sample-mismatch",),
    ),
    "sample-mismatch": Kind(
        "one action is learned from, and another was judged",
        "Draw once, and use that action for the env or the critic, the buffer and the "
        "log-probability.",
        "sac",
        ("ratio-not-one",),
    ),
    "ratio-not-one": Kind(
        "old and new log-probabilities disagree before any step",
        "Store the log-probability of the very action that is stored, and compute it in the same "
        "way in both places. Sync an old policy before each collection.",
        "ppo",
    ),
    "target-grad-leak": Kind(
        "gradient flows through a target",
        "Compute targets and advantages under torch.no_grad(), or detach them.",
        "actor_critic",
    ),
    "missing-done-mask": Kind(
        "value flows across the end of an episode",
        "Multiply the next value by (1 - terminated), and restart running sums at every ending.",
        "values",
    ),
    "autoreset-transition": Kind(
        "a reset is taken for a transition",
        "Store and bootstrap from the final observation, not the one after the reset. A vector env "
        'in same-step mode puts it in info["final_obs"]. In next-step mode, leave out the step '
        "after each ending.",
        "the_loop",
    ),
    "truncation-as-termination": Kind(
        "a time limit is treated as the end of the task",
        "Mask the next value with terminated alone. At a truncation, bootstrap from the final "
        "observation.",
        "the_loop",
    ),
    "missing-tanh-correction": Kind(
        "a squashed action keeps the Gaussian's density",
        "Subtract log(1 - tanh(u)^2) from the log-probability of the unsquashed draw u.",
        "sac",
    ),
    "action-scale": Kind(
        "actions are on the wrong scale",
        "Stretch the policy's output to the env's bounds in one place, and give the critic one "
        "scale everywhere.",
        "ddpg",
    ),
    "identical-seeds": Kind(
        "episodes start alike",
        "Give each env a seed of its own, at its first reset only.",
        "the_loop",
    ),
}
