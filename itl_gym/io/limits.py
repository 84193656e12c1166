"""The largest input that is read, and the extras that some formats need."""

from importlib.util import find_spec

MAX_FILE_BYTES = 2 * 10**9
MAX_TABLE_BYTES = 8 * 10**9
MAX_ROWS = 20_000_000
MAX_STATES = 200_000
MAX_ACTIONS = 1_000
MAX_PAIRS = 10_000_000
MAX_REWARD_ENTRIES = 50_000_000


def check_size(name: object, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise ValueError(f"{name} has {count:,} {things}; the limit is {limit:,}")


def check_shape(name: object, n_states: int, n_actions: int) -> None:
    check_size(name, n_states, MAX_STATES, "different states")
    check_size(name, n_actions, MAX_ACTIONS, "different actions")
    check_size(name, n_states * n_actions, MAX_PAIRS, "pairs of a state and an action")


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ValueError(f'this needs the {extra} extra; in your clone of itl-gym, run: pip install ".[{extra}]"')
