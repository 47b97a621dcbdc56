"""NumPy inference for a serialized XGBoost booster, for inputs with few rows.

`Booster.inplace_predict` gives the same values, but has two fixed costs that this module avoids. Importing XGBoost and
loading the booster adds about 2% to `swarmcast predict`. Each call also has an overhead: it is about three times slower
on one row, which makes a 24-step recursive forecast about 40% slower.

The parser depends on the byte layout of XGBoost's UBJSON output. The tests compare its predictions with XGBoost's.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# XGBoost writes a tree's arrays in UBJSON's optimized form: the key, "[$", a type marker, "#L", the count, the values.
ARRAY_HEADER_PATTERN = re.compile(
    rb"(?P<key>left_children|right_children|split_indices|split_conditions|default_left)"
    rb"\[\$(?P<type>.)#L(?P<count>.{8})",
    re.DOTALL,
)
UBJSON_DTYPES = frozendict({b"U": ">u1", b"i": ">i1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4"})


@dataclass(frozen=True, kw_only=True)
class Forest:
    """The nodes of all trees of a booster, as flat arrays.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        Index of each tree's root node.
    children : ndarray of shape (2 * n_nodes,)
        Indices of each node's left and right child. Both children of a leaf are the leaf itself.
    value_offsets : ndarray of shape (n_nodes,)
        Twice the index of the split column, plus 1 if a missing value goes to the right child.
    conditions : ndarray of shape (n_nodes,)
        The threshold of a split, or the value of a leaf.
    depth : int
        Maximum depth of the trees.
    """

    roots: np.ndarray
    children: np.ndarray
    value_offsets: np.ndarray
    conditions: np.ndarray
    depth: int

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Sum the trees in order and in float32, as XGBoost does, so that the result is bit-identical."""
        row_count, column_count = X.shape
        # Store each input twice: with NaN replaced by -inf, which goes left, and by +inf, which goes right.
        values = np.empty((row_count, column_count, 2), np.float32)
        np.fmax(X, -np.inf, out=values[..., 0])
        np.fmin(X, np.inf, out=values[..., 1])
        row_offsets = np.arange(row_count)[:, None] * (2 * column_count)
        nodes = self.roots[None]
        for _ in range(max(self.depth, 1)):  # The first iteration also broadcasts `nodes` to all rows.
            goes_right = values.take(self.value_offsets[nodes] + row_offsets) >= self.conditions[nodes]
            nodes = self.children[nodes + nodes + goes_right]
        return self.conditions[nodes].cumsum(axis=1)[:, -1]


@lru_cache(maxsize=64)
def parse_forest(serialized_booster: bytes) -> Forest:
    """Extract the trees from a booster in UBJSON format. Raise `ValueError` if a tree contains a cycle."""
    tree_arrays: dict[str, list[np.ndarray]] = defaultdict(list)
    for header in ARRAY_HEADER_PATTERN.finditer(serialized_booster):
        dtype = UBJSON_DTYPES[header["type"]]
        array = np.frombuffer(serialized_booster, dtype, count=int.from_bytes(header["count"]), offset=header.end())
        tree_arrays[header["key"].decode()].append(array)
    node_arrays = {key: np.concatenate(arrays) for key, arrays in tree_arrays.items()}
    is_leaf = node_arrays["left_children"] < 0

    node_counts = [len(array) for array in tree_arrays["left_children"]]
    roots = np.cumsum(node_counts) - node_counts
    children = np.array([node_arrays["left_children"], node_arrays["right_children"]]) + np.repeat(roots, node_counts)
    children = np.where(is_leaf, np.arange(len(is_leaf)), children).T

    max_node_count = max(node_counts)
    depth = 0
    level_nodes = roots
    while len(split_nodes := level_nodes[~is_leaf[level_nodes]]):
        level_nodes = np.unique(children[split_nodes])
        depth += 1
        if depth > max_node_count:
            raise ValueError("a tree of the booster contains a cycle")

    value_offsets = 2 * node_arrays["split_indices"].astype(int) + (node_arrays["default_left"] == 0)
    return Forest(
        roots=roots,
        children=children.ravel(),
        value_offsets=np.where(is_leaf, 0, value_offsets),
        conditions=node_arrays["split_conditions"].astype(np.float32),
        depth=depth,
    )
