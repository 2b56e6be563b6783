"""Turns a language model's most probable tokens into probabilities of named answers."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from partialcp._checks import as_count, as_flag
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_a
from partialcp._inputs.classes import Classes
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.token_classes import TokenMass, begun_columns, spelt_columns
from partialcp._native import Array

if TYPE_CHECKING:
    from partialcp._inputs.token_lists import Tokens

_ROUNDING = 1e-3
#: Fewer rows than this may show any pattern by chance.
_MANY_ROWS = 32
#: Rounding cannot bring the tokens at one position to more mass than this.
_MOST_MASS = 1.1
_STATE_K = Message("say how many tokens you asked the server for with ", Keyword("k"))


class NamedProbabilities(np.ndarray[Any, Any]):
    """An array that keeps its classes and its reading of tokens while only rows are selected."""

    origin: Matrix | None = None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        columns = key[1:] if isinstance(key, tuple) else ()
        whole_rows = all(each is ... or repr(each) == repr(slice(None)) for each in columns)
        if whole_rows and np.ndim(part) == 2 and self.origin is not None:
            other = self.origin.of_whole_tokens
            part.origin = self.origin._replace(
                of_whole_tokens=None if other is None else other[key]
            )
        return part

    def __array_wrap__(self, array: Any, *_: Any, **__: Any) -> Any:
        return np.asarray(array)[()]

    def __partialcp_matrix__(self) -> Matrix:
        matrix = as_matrix(np.asarray(self))
        if self.origin is None:
            return matrix
        return self.origin._replace(values=matrix.values, n_rows=matrix.n_rows)


def from_logprobs(
    rows: Any, classes: Any, k: int | None = None, *, whole_tokens: bool = False
) -> Any:
    """Turns a language model's `top_logprobs` into a probability for each class.

    A token counts for the class that it spells, in any case and spacing, or else for the one class
    that it begins. All other mass is shared evenly, so a row that names no class, or is None, is
    uniform.

    Args:
        rows: A list or column. A row is `{token: logprob}`, a list of objects with `token` and
            `logprob`, or vLLM's objects by token id. Of a whole response, the first token is read.
        classes: The answers, which must differ in their first token, such as `["A", "B", "C"]`.
        k: How many tokens you asked for. vLLM can add the true one, which would leak the label,
            so only the best `k` count. It is needed if rows differ in length and have no `rank`.
        whole_tokens: Whether a token counts only if its text spells a whole class.

    Returns:
        A NumPy array that knows its classes or, for a pandas series, a frame with the same index.

    Raises:
        InputError: If most rows give the classes almost no mass, or do not tell them apart.

    Examples:
        >>> rows = [{"yes": -0.1, "no": -2.4}, {"no": -0.2, "yes": -1.7}]
        >>> np.asarray(partialcp.from_logprobs(rows, ["yes", "no"])).round(1).tolist()
        [[0.9, 0.1], [0.2, 0.8]]
    """
    classes = Classes.named(classes)
    mass = TokenMass()
    matrix = logprobs_matrix(rows, classes, k, as_flag(whole_tokens, "whole_tokens"), mass)
    mass.require_answers(classes)
    if is_a(rows, "pandas", "Series"):
        frame = sys.modules["pandas"].DataFrame(matrix.values, rows.index, list(classes.labels))
        frame.attrs.update(n_tokens=matrix.n_tokens, whole_tokens=matrix.whole_tokens)
        return frame
    proba = matrix.dense().view(NamedProbabilities)
    proba.origin = matrix
    return proba


def logprobs_matrix(
    column: Any, classes: Classes | None, k: int | None, whole_tokens: bool, mass: TokenMass
) -> Matrix:
    """Does the work of `from_logprobs` on one batch, and adds that to `mass`."""
    from partialcp._inputs.token_lists import read_tokens

    if classes is None:
        raise InputError(Message("say which tokens are the answers with ", Keyword("classes")))
    n_rows, tokens = read_tokens(column)
    _require_one_position(tokens)
    tokens, k = _best_tokens(tokens, n_rows, k)
    chances = np.exp(tokens.logprobs)

    def by_class(columns: Array) -> Array:
        named = columns >= 0
        masses = np.zeros((n_rows, classes.count))
        np.add.at(masses, (tokens.rows[named], columns[named]), chances[named])
        return masses

    codes, texts = _distinct(tokens.texts)
    spelt = by_class(spelt_columns(texts, classes)[codes])
    codes, texts = _distinct(tokens.bytes.fill_null(tokens.texts.cast(tokens.bytes.type)))
    texts = [None if each is None else each.decode(errors="surrogateescape") for each in texts]
    columns = begun_columns(texts, classes)
    begun = by_class(columns[codes])
    mass.add(texts, columns, np.bincount(codes, chances, len(texts)), begun.sum(axis=1))

    matrix = Matrix(_filled_up(spelt), n_rows, classes.count, classes.names, n_tokens=k)
    if whole_tokens:
        return matrix._replace(whole_tokens=True)
    if np.array_equal(spelt, begun):
        return matrix
    return matrix._replace(
        values=_filled_up(begun), whole_tokens=False, of_whole_tokens=matrix.dense()
    )


def _distinct(column: Any) -> tuple[Array, list[Any]]:
    encoded = column.dictionary_encode("encode")
    return np.asarray(encoded.indices), encoded.dictionary.to_pylist()


def _filled_up(masses: Array) -> Array:
    """Shares the mass that no class has among all of them."""
    proba = masses + np.maximum(1 - masses.sum(axis=1, keepdims=True), 0) / masses.shape[1]
    return np.asarray(proba / proba.sum(axis=1, keepdims=True))


def _require_one_position(tokens: Tokens) -> None:
    """Refuses numbers that cannot be the log-probabilities of one position's tokens."""
    positive = np.flatnonzero(tokens.logprobs > _ROUNDING)
    if len(positive):
        number = tokens.logprobs[positive[0]]
        row = int(tokens.rows[positive[0]])
        raise InputError(f"{number:g} is not a log-probability; give natural logarithms", row)
    totals = np.bincount(tokens.rows, np.exp(tokens.logprobs))
    heavy = np.flatnonzero(totals > _MOST_MASS)
    if len(heavy):
        raise InputError(
            f"the tokens' probabilities add up to {totals[heavy[0]]:.3g}, so they are a whole "
            "answer's tokens and not the choices for its first; ask the server for the best "
            "tokens at each position, as with top_logprobs=20",
            int(heavy[0]),
        )


def _best_tokens(tokens: Tokens, n_rows: int, k: int | None) -> tuple[Tokens, int | None]:
    """Returns each row's best `k` tokens, and that number."""
    rows = tokens.rows
    ranks = tokens.ranks
    sizes = np.bincount(rows, minlength=n_rows)
    k = _count_tokens(sizes, rows, ranks, None if k is None else as_count(k, "k", 1))
    # vLLM lists an added token first, so of two that tie, the later one counts.
    order = np.lexsort((-np.arange(len(rows)), -tokens.logprobs, np.nan_to_num(ranks), rows))
    place_in_row = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return tokens.take(order[place_in_row < (k or 0)]), k


def _count_tokens(sizes: Array, rows: Array, ranks: Array, k: int | None) -> int | None:
    """Returns how many of each row's best tokens count, so that an added one never does."""
    lengths = sizes[sizes > 0]
    if not len(lengths):
        return k
    ranked = not np.isnan(ranks).any()
    added = ranks > sizes[rows]
    # An added token of rank k + 1 looks like one of the best, but other rows give it away.
    own_lengths = lengths - np.bincount(rows[added], minlength=len(sizes))[sizes > 0]
    shortest = max(int(own_lengths.min()), 1)
    longest = int(lengths.max())
    if k is None:
        if shortest < longest and not ranked:
            problem = f"rows list from {shortest} to {longest} tokens, as when a server adds the "
            raise InputError(Message(problem, "true one, which leaks the label; ", _STATE_K))
        return shortest
    mostly_short = len(lengths) >= _MANY_ROWS and np.median(lengths) < k
    if (sizes[rows[added]] <= k).any() or (mostly_short and shortest + 1 == longest):
        problem = f"the server seems to list {shortest} tokens and to add one, which leaks the "
        raise InputError(Message(problem, f"label if {k} count; pass ", Keyword("k", shortest)))
    return k


def require_same_tokens(known: int | None, given: int | None) -> None:
    """Refuses probabilities from another number of tokens, which are another score."""
    if known and given and known != given:
        problem = f"calibration took each row's best {known} tokens, and these rows have {given}; "
        raise InputError(Message(problem, "ask for as many, and pass ", Keyword("k", known)))


def read_as_calibrated(matrix: Matrix, whole_tokens: bool) -> Matrix:
    """Returns the probabilities with their tokens read as the calibration's were, or refuses."""
    if matrix.whole_tokens in (None, whole_tokens):
        return matrix
    if matrix.of_whole_tokens is not None:
        return matrix._replace(values=matrix.of_whole_tokens)
    counted = "only tokens that spell a class" if whole_tokens else "tokens that begin a class too"
    problem = f"calibration counted {counted}, and these rows were read otherwise; pass "
    raise InputError(Message(problem, Keyword("whole_tokens", whole_tokens), " to from_logprobs"))
