"""What a log can show about a policy. Fitting and evaluating share this, so that their verdicts agree."""

from itl_gym.agents import ConstrainedPosterior
from itl_gym.io.logs import Log


def obstacle(log: Log) -> str | None:
    """Return why a log can give no verdict on any policy, or None if it can."""
    if not log.has_actions:
        return "the log has no actions, so there is no policy to choose; name the action column"
    if not log.has_rewards:
        return "the log has no rewards, so no policy is better than another; give a reward column or a rewards table"
    if (log.task.active.sum(axis=1) <= 1).all():
        return "no state has more than one action, so there is no policy to choose"
    return None


def default_agent(log: Log, seed: int) -> ConstrainedPosterior:
    """Return the fitted agent whose posterior is the evidence for every verdict."""
    if log.task.discount == 1 and not log.dataset.terminated.any():
        raise ValueError(
            "no episode in the log ends, so at discount 1 a policy's total reward has no limit; give a discount"
            " below 1, or mark the endings with terminal states or a terminated column"
        )
    return ConstrainedPosterior(seed=seed).fit(log.dataset, log.task)
