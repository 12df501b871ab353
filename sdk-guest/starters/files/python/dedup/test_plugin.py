import unittest

from plugin import Plugin
from weirlog import Record, Reject


class PluginTest(unittest.TestCase):
    def test_the_id_is_the_header_in_its_normal_form(self):
        plugin = Plugin(header="guid")
        record = Record(headers=[(b"guid", b"6F1C2A9E83B44D579A0E5C7D1B2F3A41")])
        self.assertEqual(plugin.id(record), b"6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41")
        self.assertRaisesRegex(Reject, "guid is missing", plugin.id, Record())
