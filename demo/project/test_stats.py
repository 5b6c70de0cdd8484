import unittest

from stats import mean, median, spread


class Stats(unittest.TestCase):
    def test_mean(self) -> None:
        self.assertEqual(mean([1, 2, 6]), 3)

    def test_median_of_odd(self) -> None:
        self.assertEqual(median([9, 1, 5]), 5)

    def test_median_of_even(self) -> None:
        self.assertEqual(median([4, 1, 3, 2]), 2.5)

    def test_spread(self) -> None:
        self.assertEqual(spread([4, 1, 3]), 3)
