import pytest

from tqperf.tasks.forms import separated, with_parameter_names


@pytest.mark.parametrize("gap", [" ", ", ", ",", "\n", "; "])
def test_overrides_in_one_box_are_those_of_several(gap):
    overrides = ["scales=[tiny, small]", "iteration=3", "step={workers: 1, polls: 2}", "name=it's mine", "seed=1"]
    assert separated([f" {gap.join(overrides)}\n", ""]) == overrides


@pytest.mark.parametrize(
    "override", ["variants.a.env.FLAGS=-v level=2,x=3", "name='a seed=1'", "variants={a: {env: {X: a seed=1}}}"]
)
def test_an_equals_sign_in_a_value_begins_no_override(override):
    assert separated([override]) == [override]


def test_only_flags_that_the_form_has_are_renamed():
    message = with_parameter_names("Use --ray-address, or start Ray with --num-cpus.", ["ray_address"])
    assert message == "Use the parameter `ray_address`, or start Ray with --num-cpus."
