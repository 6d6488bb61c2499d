"""Plays ../scenarios.txt against a driver."""

import subprocess
from collections.abc import Callable

from business import WithBusiness
from rig import SOURCE, eventually

LANGUAGES = SOURCE / "tests/system/languages"


class WithScenarios(WithBusiness):
    def play(self, answer: Callable[[str], str]) -> None:
        lines = [line for line in (LANGUAGES / "scenarios.txt").read_text().splitlines()
                 if line and not line.startswith("#")]
        self.assertGreater(len(lines), 50)
        for line in lines:
            asked, expected = line.split(" -> ")
            if asked.startswith("until "):
                eventually(lambda: answer(asked.removeprefix("until ")) == expected)
            else:
                self.assertEqual(answer(asked), expected, asked)
        self.assertEqual(self.lines("h"), [("in (model=large)", "1.00"), ("in (model=small)", "0.00"),
                                           ("out (model=large)", "0.50")])

    def play_with(self, command: list[str]) -> None:
        driver = self.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def answer(line: str) -> str:
            print(line, file=driver.stdin, flush=True)
            return driver.stdout.readline().strip()
        self.play(answer)
