"""Running a policy in an environment."""

import numpy as np

TEST_SEED = 2 * 10**9  # No bundled agent was trained on this seed, or on those that follow it.


def play(env, policy, seed, steps=1000):
    """Run one episode, and return the actions that were taken and the last `info`."""
    observation, _ = env.reset(seed=seed)
    actions = []
    for _ in range(steps):
        actions.append(policy(observation))
        assert actions[-1] in env.action_space
        observation, _, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            break
    return np.array(actions), info


def succeeds(env, policy, seed=TEST_SEED, steps=1000):
    return play(env, policy, seed, steps)[1]["is_success"]
