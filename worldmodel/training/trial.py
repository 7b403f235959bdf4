"""The short trial beside a random policy that ends an agent's training, and what its failure most likely means."""

from typing import NamedTuple

import numpy as np

from worldmodel.agent import Agent
from worldmodel.environment import World
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.control import ControlResult, evaluate_control


class Trial(NamedTuple):
    """The result of a trial."""

    episodes: int
    score: str | None  # "success" or "pixels_off_goal"; None if no episode could be scored.
    agent: float | None
    random: float | None
    failed: bool
    cause: str | None  # The likely one, if it failed.

    def report(self) -> str:
        """Say how it went, in a line or two."""
        lines = []
        if self.score is not None:
            lines.append(
                f"trial, {self.episodes} episodes: {self.score} {self.agent:.3g}; random policy {self.random:.3g}"
            )
        if self.failed:
            lines.append(f"FAILED: the agent does no better than a random policy. Likely cause: {self.cause}")
        return "\n".join(lines)


def _likely_cause(agent: Agent, result: ControlResult) -> str:
    if result.concerns:
        return f"{result.concerns.most_common(1)[0][0]}; see work/masks.png"
    if result.errors:
        return f"{next(iter(result.errors.values()))}; see work/masks.png"
    if agent.adapter.action != "command" and not agent.adapter.config.pushes:
        return "play never showed the body moving another object; if it can, set agent.body.pushes=true"
    return (
        "its slots are wrong, which work/masks.png shows, or its dynamics need more play and steps "
        "(agent.play.episodes, and the recipe's schedule.steps)"
    )


def run_trial(agent: Agent, world: World, episodes: int) -> Trial:
    """Compare an agent with a random policy on tuning episodes: by success, or else by nearness to the goal image."""
    try:
        result = evaluate_control(agent, world, range(episodes), split="tune")
    except WorldModelError as error:
        return Trial(episodes, None, None, None, True, f"{error}; see work/masks.png")

    for score, sign in (("success", 1), ("pixels_off_goal", -1)):
        if all(score in row for row in result.agent + result.random):
            own, random = (float(np.mean([row[score] for row in rows])) for rows in (result.agent, result.random))
            failed = sign * own <= sign * random
            return Trial(episodes, score, own, random, failed, _likely_cause(agent, result) if failed else None)
    return Trial(episodes, None, None, None, False, None)
