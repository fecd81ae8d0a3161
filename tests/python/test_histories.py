from collections import Counter

from histories import try_history


def test_random_histories_agree_with_plain_autograd():
    outcomes = sum(map(try_history, range(120)), Counter())
    # Agreement means little if most of them end in an error.
    assert outcomes["agreed"] > 2 * outcomes["raised as PyTorch does"] > 0
