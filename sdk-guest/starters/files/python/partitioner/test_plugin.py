import unittest

from plugin import Plugin
from weirlog import Partitions, Record, configure


class PluginTest(unittest.TestCase):
    def test_the_vip_has_the_last_partition_to_itself(self):
        plugin = configure(Plugin, '{"vip": "zenith"}')
        self.assertEqual(plugin.place(Record(key=b"zenith"), Partitions(1001)), 1000)
        self.assertEqual(plugin.place(Record(key=b"21"), Partitions(1001)), 340)
