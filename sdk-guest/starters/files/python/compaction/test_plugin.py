import unittest

from plugin import Plugin
from weirlog import Rank, Record, Standing


class PluginTest(unittest.TestCase):
    def test_a_record_is_ranked_by_time_among_those_of_its_device(self):
        plugin = Plugin(header="unit", keep=3)
        record = Record(headers=[(b"unit", b"pump-1")], timestamp_ms=1700)
        self.assertEqual(plugin.standing(record), Rank(b"pump-1", 1700, 3))
        self.assertEqual(plugin.standing(Record()), Standing.KEEP)
