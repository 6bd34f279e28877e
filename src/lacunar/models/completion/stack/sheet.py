"""A table's sorted rows, in each of the forms that the guesses read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.encoding import Encoding
from lacunar.models.completion.stack.timeline import Timeline, sums_by

_MOST_WITH_PEERS = 30  # A judgement: the other groups' series double the columns.


@dataclass(frozen=True)
class Sheet:
    """Values in the order of their timeline.

    Attributes
    ----------
    has_peers
        The groups share their times, so that the others' mean says how one of them moved.
    """

    values: Floats
    timeline: Timeline
    encoding: Encoding
    has_peers: bool

    @staticmethod
    def is_panel(timeline: Timeline, encoding: Encoding) -> bool:
        """Say whether there are peers to look at."""
        times = timeline.times[timeline.has_time]
        is_shared = timeline.groups[-1] > 0 and 0 < 2 * len(np.unique(times)) <= len(times) + 1
        return bool(is_shared and 0 < encoding.is_number.sum() <= _MOST_WITH_PEERS)

    @cached_property
    def columns(self) -> Floats:
        """The encoded rows."""
        return self.encoding.columns(self.values, self.timeline)

    @cached_property
    def number_fields(self) -> Offsets:
        """The fields that are numbers."""
        return self.encoding.fields[self.encoding.is_number]

    @cached_property
    def series(self) -> Floats:
        """The numbers' scores, and then in a panel the mean of the other groups at each time."""
        scores = self.columns[:, np.flatnonzero(self.encoding.is_number)]
        if not self.has_peers:
            return scores
        is_seen, timeline = ~np.isnan(scores), self.timeline
        is_present = (sums_by(timeline.series, is_seen) > 0)[timeline.series]
        is_present &= timeline.has_time[:, None]
        lines = timeline.interpolated(scores)
        moves = (lines - self._group_means(lines)) * is_present
        times = np.unique(timeline.times, return_inverse=True)[1]
        pairs = np.unique(times * len(times) + timeline.groups, return_inverse=True)[1]
        sums, counts, n_seen = (
            np.subtract(sums_by(times, part)[times], sums_by(pairs, part)[pairs])
            for part in (moves, is_present, is_seen & is_present)
        )
        is_known = (n_seen > 0) & timeline.has_time[:, None]
        return np.hstack([scores, np.where(is_known, sums / np.maximum(counts, 1), np.nan)])

    @cached_property
    def lines(self) -> Floats:
        """`series`, with straight lines through its holes. No column looks at another."""
        return self.timeline.interpolated(self.series)

    @cached_property
    def levels(self) -> Floats:
        """The mean of `lines` in each row's group."""
        return self._group_means(self.lines)

    @cached_property
    def holes(self) -> Flags:
        """Where each field has no value, and then where its peers have none."""
        peers = self.series[:, len(self.number_fields) :]
        return np.hstack([np.isnan(self.values), np.isnan(peers)])

    def _group_means(self, values: Floats) -> Floats:
        groups = self.timeline.groups
        return np.asarray(sums_by(groups, values) / np.bincount(groups)[:, None])[groups]
