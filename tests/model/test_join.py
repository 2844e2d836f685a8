"""A joined value claims only what holds for each of its alternatives."""

from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint.domain.join import any_of, members
from torchlint.domain.shapes import Shape, unknown_dim
from torchlint.domain.tensors import Place, Tensor
from torchlint.domain.values import Cell, Const, Reason, Symbol
from torchlint.facts.describe import describe

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
dims = st.sampled_from([1, 2, 3, unknown_dim(), unknown_dim()])
tensors = st.builds(
    Tensor,
    st.builds(Cell),
    st.builds(Shape, st.lists(dims, max_size=3).map(tuple), st.booleans()),
    st.sampled_from([None, "float32", "int64"]),
    st.sampled_from([None, *Place]),
    st.sampled_from([None, True, False]),
)
constants = st.builds(Const, st.sampled_from([None, True, 1, 2, 0.5, "a"]))
values = tensors | constants | st.builds(Symbol, st.just(Reason.CALL))


@quick
@given(st.lists(tensors, min_size=1, max_size=4))
def test_each_fact_of_a_join_holds_for_each_tensor(alternatives):
    joined = any_of(alternatives)
    for each in alternatives:
        for fact in ("dtype", "device", "requires_grad"):
            assert getattr(joined, fact) in (None, getattr(each, fact))
        assert joined.shape.rank in (None, each.shape.rank)
        for back, size in enumerate(reversed(joined.shape.dims), 1):
            assert not isinstance(size, int) or size == each.shape.dims[-back]


@quick
@given(st.lists(tensors, min_size=2, max_size=4))
def test_order_and_grouping_change_no_fact(alternatives):
    whole = describe(any_of(alternatives))
    assert describe(any_of(reversed(alternatives))) == whole
    assert describe(any_of([any_of(alternatives[:2]), *alternatives[2:]])) == whole


@quick
@given(st.lists(values, min_size=1, max_size=8))
def test_a_join_loses_no_alternative(alternatives):
    assert set(members(any_of(alternatives))) == set(alternatives)


@quick
@given(values)
def test_a_value_joined_with_itself_is_unchanged(value):
    assert any_of([value, value]) is value
