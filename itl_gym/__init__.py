"""Gymnasium environments and offline agents that learn a finite MDP from recorded decisions."""

import gymnasium
import lazy_loader

# The public names are listed in __init__.pyi and load on first use, which keeps this import light.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _name, _module, _steps in (
    ("RandomMDP", "random_mdp", 20),
    ("DiseaseProgression", "disease", 1000),
    ("RobotNavigation", "robot", 1000),
    ("Garnet", "garnet", 100),
    ("WetChicken", "wet_chicken", 1000),
    ("Maze", "maze", 50),
    ("SepsisSimulator", "sepsis_simulator", 20),
    ("ICUSepsis", "sepsis", 500),
):
    gymnasium.register(
        f"itl_gym/{_name}-v0",
        entry_point="itl_gym.envs.registry:make_env",
        vector_entry_point="itl_gym.envs.registry:make_vector_env",
        max_episode_steps=_steps,
        kwargs={"domain": _module},
    )
