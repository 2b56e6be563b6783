"""Coarse labels, which stand for all the classes beneath them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from partialcp._errors import InputError, brief, preview
from partialcp._inputs import set_forms
from partialcp._inputs.classes import Classes
from partialcp._inputs.vectors import plain
from partialcp._native import Ragged


class Taxonomy:
    """`children` maps each coarse label to a list of finer ones, or to a mapping like itself."""

    def __init__(self, children: Any, leaves: Classes) -> None:
        from scipy.sparse import csr_array

        below = _flattened(children)
        coarse = [label for label in below if leaves.find(label) is None]
        self.leaves = leaves
        #: The classes, and then the coarse labels.
        self.nodes = Classes(leaves.count + len(coarse), (*leaves.labels, *coarse))
        graph = {self._node(up, up): [self._node(c, up) for c in own] for up, own in below.items()}
        # A class that has finer ones beneath it may be any of them, or itself.
        reach = [{node} if node < leaves.count else set() for node in range(self.nodes.count)]
        try:
            for node in TopologicalSorter(graph).static_order():
                reach[node].update(*(reach[child] for child in graph.get(node, ())))
        except CycleError as error:
            cycle = " > ".join(brief(self.nodes.labels[node]) for node in error.args[1][::-1])
            raise InputError(f"the taxonomy has the cycle {cycle}; remove one link") from None
        if not all(reach):
            bare = self.nodes.labels[reach.index(set())]
            raise InputError(f"the taxonomy has no class beneath {brief(bare)}; list its classes")
        indices = np.array([leaf for own in reach for leaf in sorted(own)], np.int32)
        sizes = np.array([*map(len, reach)])
        #: Nodes by classes: each node shares 1 equally among its classes.
        self.shares = csr_array(
            (np.repeat(1 / sizes, sizes), indices, set_forms.offsets_of(sizes)),
            (self.nodes.count, leaves.count),
        )

    def _node(self, label: Hashable, parent: Hashable) -> int:
        if (node := self.nodes.find(label)) is None:
            raise InputError(
                f"the taxonomy puts {brief(label)} beneath {brief(parent)}, but it is neither a "
                f"coarse label nor one of the classes ({preview(self.leaves.labels)}); correct it"
            )
        return node

    def leaves_of(self, coarse: Ragged) -> Ragged:
        """From sets of `nodes` to sets of classes."""
        from scipy.sparse import csr_array

        n_rows = set_forms.length(coarse)
        offsets = np.arange(n_rows + 1) if coarse.offsets is None else coarse.offsets
        cells = np.ones(len(coarse.indices)), coarse.indices, offsets
        fine = csr_array(cells, (n_rows, self.nodes.count)) @ self.shares
        return set_forms.from_offsets(fine.indices, fine.indptr, self.leaves.count)


def _flattened(children: Any) -> dict[Hashable, list[Any]]:
    if not isinstance(children, Mapping):
        raise InputError(f"a taxonomy maps each coarse label to finer ones, not {brief(children)}")
    below: dict[Hashable, list[Any]] = {}
    open_branches, seen = [children], {id(children)}
    for branch in open_branches:
        for parent, own in branch.items():
            if isinstance(own, Mapping) and id(own) not in seen:
                seen.add(id(own))
                open_branches.append(own)
            listed = own if set_forms.is_collection(own) else [] if own is None else [own]
            below.setdefault(plain(parent), []).extend(listed)
    return below
