"""What became of every row of a log."""

from dataclasses import dataclass

import pandas as pd

from itl_gym.io.wording import counted


@dataclass(frozen=True, eq=False)
class Account:
    """Every row read is a transition, a final row, or dropped. A row with a tally gives that many transitions.

    Attributes:
        final_rows: Rows that only show where an episode stopped, and so complete the step before them.
        dropped: One row for each row that gave no transition: its `file` if there are several, `line` and `reason`.
            In a sheet the line is the row number; in other formats but text, the position from 0.
        notes: A sentence for each assumption made in reading.
        cautions: What is so doubtful in the reading that it belongs beside any verdict.
    """

    rows_read: int
    transitions: int
    episodes: int
    final_rows: int
    dropped: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    @property
    def reasons(self) -> dict[str, int]:
        """How many rows were dropped for each reason, the most common first."""
        return {str(reason): count for reason, count in self.dropped["reason"].value_counts().items() if count}

    @property
    def summary(self) -> str:
        """The counts, as one sentence."""
        final = f", {counted(self.final_rows, 'row')} with only a final state" if self.final_rows else ""
        return (
            f"Read {counted(self.rows_read, 'row')}: {counted(self.transitions, 'transition')} in"
            f" {counted(self.episodes, 'episode')}{final}, {len(self.dropped):,} dropped."
        )

    @property
    def lines(self) -> list[str]:
        """The summary, then a sentence for each reason and each note."""
        reasons = (f"Dropped {counted(count, 'row')}: {reason}." for reason, count in self.reasons.items())
        return [self.summary, *reasons, *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.lines)
