import unittest

from plugin import Plugin
from weirlog import Log, Segment


class PluginTest(unittest.TestCase):
    def test_only_what_is_both_read_and_old_goes(self):
        plugin = Plugin(group="g", keep_ms=100)
        segments = [Segment(first_offset=10, last_append_ms=950)]
        self.assertEqual(plugin.start(Log(1000, 0, 20, segments, {"g": 4})), 4)
        self.assertEqual(plugin.start(Log(1000, 0, 20, segments, {"g": 15})), 10)
