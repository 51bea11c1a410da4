import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_devcompat.ops import case_files, draw
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.choices import Choices, Inapplicable, at_least


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_stored_cases_fit_the_op_as_it_is(op):
    """After changing an op's choices or variants, run `python -m pytest_devcompat.ops.draw`."""
    stored = case_files.read(case_files.STORED, op.name)
    assert list(stored) == [variant.name for variant in op.variants]
    for variant in op.variants:
        assert len(stored[variant.name]) == case_files.STORED_COUNT
        for case in stored[variant.name]:
            choices = Choices(case, [variant.pins])
            op.call(choices, case["seed"], op.dtypes[0])
            assert {**choices.chosen, "seed": case["seed"]} == case


@given(st.data())
def test_any_edit_of_a_case_gives_a_case_that_needs_no_mending(data):
    op = data.draw(st.sampled_from(list(OPS.values())))
    case = data.draw(draw.cases(op, data.draw(st.sampled_from(op.variants))))
    edited_name = data.draw(st.sampled_from(sorted(case.keys() - {"seed"})))
    case[edited_name] = data.draw(st.integers(-5, 200) | st.none())
    first = Choices(case)
    op.call(first, case["seed"], op.dtypes[0])
    second = Choices(first.chosen)
    op.call(second, case["seed"], op.dtypes[0])
    assert second.chosen == first.chosen


def test_seeds_give_different_cases_and_one_seed_the_same():
    op = OPS["softmax"]
    first, again, other = (draw.draw_cases(op, op.variants[0], seed, 10) for seed in (1, 1, 2))
    assert first == again != other


def test_a_size_moves_to_the_nearest_that_the_pins_admit():
    assert Choices({"size": 1}, [{"size": at_least(3)}]).size("size", 1, 9) == 3
    assert Choices({"size": 99}).size("size", 1, 9) == 9


def test_pins_that_contradict_each_other_name_the_choice():
    with pytest.raises(Inapplicable, match="layout"):
        Choices({}, [{"layout": "first"}, {"layout": "last"}]).pick("layout", ("first", "last"))


def test_a_value_of_a_real_model_widens_a_domain_of_numbers_only():
    wanted = {"kernel": 11, "slope": 0.2, "layout": "diagonal"}
    choices = Choices(wanted, beyond=wanted)
    assert choices.size("kernel", 1, 3) == 11
    assert choices.pick("slope", (0.25, 0.5)) == 0.2
    assert choices.pick("layout", ("first", "last")) == "first"


def test_cases_are_written_as_they_are_stored(tmp_path):
    case_files.write(tmp_path, "softmax", case_files.read(case_files.STORED, "softmax"))
    assert (tmp_path / "softmax.json").read_text() == case_files.stored_path("softmax").read_text()
