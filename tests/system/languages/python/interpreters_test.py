import importlib.util
import subprocess
import sys
import unittest

from rig import PATIENCE

IN_A_SUBINTERPRETER = """
import _testcapi
_testcapi.run_in_subinterp('''
try:
    import allot
except ImportError as error:
    print(error, flush=True)
''')
"""

IN_THE_MAIN_ONE = """
import allot
try:
    allot.connect('/no/such/socket')
except allot.Unavailable:
    print('caught', flush=True)
"""


@unittest.skipUnless(importlib.util.find_spec("_testcapi"), "this Python lacks its test modules")
class Subinterpreters(unittest.TestCase):
    def test_the_import_is_refused_and_the_main_interpreter_is_unharmed(self) -> None:
        program = (IN_A_SUBINTERPRETER + IN_THE_MAIN_ONE) * 2
        output = subprocess.check_output([sys.executable, "-B", "-c", program], text=True, timeout=PATIENCE)
        self.assertRegex(output, r"\A(allot cannot be imported in a subinterpreter.*\ncaught\n){2}\Z")
