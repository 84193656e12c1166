"""From what was asked for to the list of cells, with every name checked before any work starts."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from itl_gym.workflows.benchmark.arena import make_arena
from itl_gym.workflows.benchmark.cells import Cell, Trial
from itl_gym.workflows.specs import ENVIRONMENTS, Spec, agent_spec, env_spec, make_behaviour, make_world

MAX_CELLS = 1_000_000
USUAL_EPISODES = (10, 100, 1000)
EPISODES: dict[str, tuple[int, ...]] = {
    ENVIRONMENTS["random"]: (15, 300),
    ENVIRONMENTS["disease"]: (1, 10),
    ENVIRONMENTS["robot"]: (1, 10),
    ENVIRONMENTS["wet-chicken"]: (1, 10),
    ENVIRONMENTS["sepsis"]: (1000, 10_000),
}


def plan_cells(
    envs: Any,
    agents: Any,
    behaviours: Any,
    episodes: Any,
    *,
    datasets: int,
    rollouts: int | None,
    transfer: bool,
    seed: int,
) -> list[Cell]:
    """Return the cells of a sweep in the order of its results. See `benchmark` for the arguments."""
    sizes = [] if episodes is None else sorted({_count("episodes", size) for _, size in _listed("episodes", episodes)})
    datasets, seed = _count("datasets", datasets), _count("the seed", seed, least=0)
    rollouts = None if rollouts is None else _count("rollouts", rollouts)
    rivals = _labelled("agents", agents, agent_spec)
    cells: list[Cell] = []
    for env in _labelled("envs", envs, env_spec):
        world = make_world(env)
        logging = _labelled("behaviours", behaviours, lambda each, world=world: make_behaviour(each, world))
        own_sizes = sizes or EPISODES.get(world.id or "", USUAL_EPISODES)
        if len(cells) + len(logging) * len(own_sizes) * datasets * len(rivals) > MAX_CELLS:
            raise ValueError(f"a sweep can have at most {MAX_CELLS:,} cells; split it into several")
        for behaviour in logging:
            arena = make_arena(env, world, behaviour, rollouts, seed)
            trials = [Trial(arena, size, number, seed) for size in own_sizes for number in range(datasets)]
            cells += [Cell(trial, agent, bool(transfer)) for trial in trials for agent in rivals]
    return cells


def _labelled(kind: str, given: Any, build: Callable[..., Any]) -> list[Any]:
    """Return what `build` makes of each item, under labels that differ: the user's, or else numbered if need be."""
    items, seen = [], Counter[str]()
    for name, value in _listed(kind, given):
        item = build(value)
        label = item.label if name is None else str(name)
        seen[label] += 1
        items.append(dataclasses.replace(item, label=label if seen[label] == 1 else f"{label} #{seen[label]}"))
    return items


def _listed(kind: str, given: Any) -> list[tuple[Any, Any]]:
    """Return the names and values in a mapping, a collection or a single value. A repeated text counts once."""
    if isinstance(given, Mapping):
        items = list(given.items())
    elif isinstance(given, str | type | Spec) or not hasattr(given, "__iter__"):
        items = [(None, given)]
    else:
        distinct = {value if isinstance(value, str) else position: value for position, value in enumerate(given)}
        items = [(None, value) for value in distinct.values()]
    if not items:
        raise ValueError(f"{kind} is empty, so there is nothing to run")
    return items


def _count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
