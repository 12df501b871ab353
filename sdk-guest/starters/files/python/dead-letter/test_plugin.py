import unittest

from plugin import UNREADABLE, Plugin
from weirlog import Decision, Record, Reject


class PluginTest(unittest.TestCase):
    def test_only_an_object_with_the_field_is_accepted(self):
        check = Plugin(required="user").check
        self.assertEqual(check(Record(value=b'{"user": 7}')), Decision.ACCEPT)
        self.assertRaisesRegex(Reject, "user is missing", check, Record(value=b'{"user": null}'))
        self.assertRaisesRegex(Reject, UNREADABLE, check, Record(value=b"user=7"))
