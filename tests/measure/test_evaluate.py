import pickle

import numpy as np
import pytest
from hypothesis import given
from scipy.stats import binomtest

import partialcp as pcp
import samples


@given(data=samples.rows(), form=samples.forms)
def test_measures(data, form):
    sets, n = data.proba > 0.2, len(data.labels)
    found = pcp.evaluate(form(sets), labels=data.labels, candidates=form(data.mask))
    sizes, hits = sets.sum(axis=1), sets[np.arange(n), data.labels].sum()
    assert found.mean_size == sizes.mean()
    assert (found.empty_share, found.singleton_share) == (np.mean(sizes == 0), np.mean(sizes == 1))
    assert found.coverage_lower == (sets >= data.mask).all(axis=1).mean()
    assert found.coverage_upper == (sets & data.mask).any(axis=1).mean()
    assert found.coverage_lower <= found.coverage == hits / n <= found.coverage_upper
    assert found.coverage_interval == pytest.approx(tuple(binomtest(hits, n).proportion_ci()))


def test_what_was_not_measured_is_none():
    sets = pcp.LabelSets.from_lists([["a"], []], classes=["a", "b"])
    assert pcp.evaluate(sets, candidates=[["a", "b"], ["b"]]).coverage is None
    assert pcp.evaluate(sets, labels=["a", "b"]).coverage_lower is None
    with pytest.raises(pcp.InputError, match="2 sets but 1 rows of labels"):
        pcp.evaluate(sets, labels=["a"])


class TestCompare:
    proba, mask, labels = samples.simulate(np.random.default_rng(0), 2000)

    def compare(self, mask=mask, **options):
        return pcp.compare(self.proba[:1000], mask[:1000], self.proba[1000:], **options)

    def test_rows_are_those_of_calibrate_and_evaluate(self):
        comparison = self.compare(labels=self.labels[1000:], alpha=[0.1, 0.2], mu=0.25)
        assert len(comparison) == 14
        for row in comparison:
            options = {"rule": row["rule"], "mu": 0.25 if row["rule"] == "mix" else None}
            own = pcp.calibrate(self.proba[:1000], self.mask[:1000], row["alpha"], **options)
            found = pcp.evaluate(own.predict(self.proba[1000:]), self.labels[1000:])
            assert (row["mean_size"], row["coverage"]) == (found.mean_size, found.coverage)
            assert row["guarantee"] == own.guarantee.text

    def test_a_refusal_is_a_row(self):
        comparison = self.compare(self.mask | (self.proba > 0.1), rules=["max", "debiased"])
        assert comparison.to_frame()["status"].tolist() == ["proven", "refused"]
        assert "not uniformly random" in " ".join(str(comparison).split())

    def test_it_shows_bounds_without_labels(self):
        comparison = self.compare(test_candidates=self.mask[1000:], alpha=[0.1, 0.2], rules=["max"])
        assert "coverage bounds" in str(comparison)
        assert comparison._repr_html_().count("<tr>") == 3
        sizes, _ = comparison.plot().axes
        assert list(sizes.lines[0].get_ydata()) == [row["mean_size"] for row in comparison]
        assert pickle.loads(pickle.dumps(comparison)) == comparison
