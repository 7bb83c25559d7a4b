"""platform_test.py's networks in every precision, with every length of vector and on the older cores too."""

import itertools

import platform_test
from platforms import PLATFORMS


class EveryPlatformTest(platform_test.PlatformCase):
    def test_every_precision(self):
        names = [name for name in PLATFORMS if name != "wine"]  # which has wine_test.py
        self.check_networks(itertools.product(names, platform_test.BOUNDS))
