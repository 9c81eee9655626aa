"""Environments: any Gymnasium id, and small tasks whose answers are known exactly."""

import gymnasium as gym

from rlcourse.envs.ids import NAVIGATION

gym.register(NAVIGATION, entry_point="rlcourse.navigation.env:NavigationEnv")
