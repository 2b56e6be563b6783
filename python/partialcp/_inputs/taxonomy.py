"""Coarse labels, which stand for all the classes beneath them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from partialcp._errors import InputError, brief, preview
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import readable
from partialcp._inputs.classes import Classes
from partialcp._inputs.vectors import plain
from partialcp._inputs.vote_cells import VoteMatrix
from partialcp._native import Ragged


class Taxonomy:
    """`children` maps each coarse label to a list of finer ones, or to a mapping like itself."""

    def __init__(self, children: Any, leaves: Classes) -> None:
        below = _flattened(children)
        coarse = [label for label in below if leaves.find(label) is None]
        self.leaves = leaves
        #: The classes, and then the coarse labels.
        self.nodes = Classes(leaves.count + len(coarse), (*leaves.labels, *coarse))
        graph = {
            self._node(up, up): [self._node(c, up) for c in down] for up, down in below.items()
        }
        # A class that has finer ones beneath it may be any of them, or itself.
        reach = [{node} if node < leaves.count else set() for node in range(self.nodes.count)]
        try:
            for node in TopologicalSorter(graph).static_order():
                reach[node].update(*(reach[child] for child in graph.get(node, ())))
        except CycleError as error:
            links = [brief(self.nodes.labels[node]) for node in error.args[1][::-1]]
            cycle = " > ".join(links if len(links) <= 8 else [*links[:4], "...", *links[-2:]])
            raise InputError(f"the taxonomy has the cycle {cycle}; remove one link") from None
        if not all(reach):
            bare = self.nodes.labels[reach.index(set())]
            raise InputError(f"the taxonomy has no class beneath {brief(bare)}; list its classes")
        indices = np.array([leaf for found in reach for leaf in sorted(found)], np.int32)
        #: The classes beneath each node.
        self.beneath = Ragged(
            indices, set_forms.offsets_of(np.array(list(map(len, reach)))), leaves.count
        )

    def _node(self, label: Hashable, parent: Hashable) -> int:
        node = self.nodes.find(label)
        if node is None:
            raise InputError(
                f"the taxonomy puts {brief(label)} beneath {brief(parent)}, but it is neither a "
                f"coarse label nor one of the classes ({preview(self.leaves.labels)}); correct it"
            )
        return node

    def leaves_of(self, coarse: Ragged) -> Ragged:
        """Returns the classes beneath sets of `nodes`."""
        indices, offsets, n_nodes = coarse
        offsets = np.arange(len(indices) + 1) if offsets is None else offsets
        cells = VoteMatrix(np.ones(len(indices)), readable(indices, np.int32), offsets, n_nodes)
        return Ragged(*cells.shared_among(self.beneath)[1:4])


def _flattened(children: Any) -> dict[Hashable, list[Any]]:
    if not isinstance(children, Mapping):
        raise InputError(f"a taxonomy maps each coarse label to finer ones, not {brief(children)}")
    below: dict[Hashable, list[Any]] = {}
    open_branches = [children]
    seen = {id(children)}
    for branch in open_branches:
        for parent, finer in branch.items():
            if isinstance(finer, Mapping) and id(finer) not in seen:
                seen.add(id(finer))
                open_branches.append(finer)
            listed = finer if set_forms.is_collection(finer) else [] if finer is None else [finer]
            below.setdefault(plain(parent), []).extend(listed)
    return below
