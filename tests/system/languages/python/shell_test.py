"""What only shows on a terminal: completion in a real bash, and the keys that `allot run` must honour."""

import os
import select
import subprocess

from rig import PATIENCE, SOURCE, WithDaemon, eventually


class Bash(WithDaemon):
    def setUp(self) -> None:
        super().setUp()
        self.terminal, inner = os.openpty()
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(os.close, inner)
        (self.folder / "bashrc").write_text(f"""
            PS1=
            . /usr/share/bash-completion/bash_completion
            . '{SOURCE}/cli/install/allot.bash'
            . '{SOURCE}/cli/install/allotd.bash'
            # Ctrl-T prints the line so far, and clears it.
            bind -x '"\\C-t": printf "<%s>\\n" "$READLINE_LINE"; READLINE_LINE='
            echo '<ready>'""")
        self.environment |= {"TERM": "dumb", "HOME": str(self.folder), "INPUTRC": "/dev/null",
                             "LC_ALL": "C.UTF-8"}
        # Opening the terminal by name makes it the new session's own.
        self.start("env", "--default-signal", "sh", "-c", 'exec bash --rcfile bashrc -i <>"$0" >&0 2>&0',
                   os.ttyname(inner), stdin=subprocess.DEVNULL)
        self.type("")

    def type(self, keys: str) -> str:
        """Returns what then appears between < and >."""
        os.write(self.terminal, keys.encode())
        screen = b""
        while b">\r\n" not in screen:
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE)[0], screen)
            screen += os.read(self.terminal, 4096)
        return screen.decode().rpartition(">\r\n")[0].rpartition("<")[2]

    def assert_completes(self, cases: dict[str, str]) -> None:
        for typed, added in cases.items():
            with self.subTest(typed):
                self.assertEqual(self.type(f"{typed}\t\x14"), typed + added)

    def test_completes_commands_flags_choices_and_files(self) -> None:
        self.assert_completes({
            "allot rese": "rve ", "allot --json ledger ver": "ify ", "allot manu": "",
            "allot reserve --tt": "l ", "allot ledger dump --soc": "ket ", "allot usage a b --by mo": "nth ",
            "allot usage a b --by=mo": "nth ", "allot ingest bashr": "c ",
            "allot ledger dump --data-dir da": "ta/", "allot run jobs 1 --wait=1s -- allotd --chec": "k ",
            "allotd --config allot.t": "oml "})

    def test_completes_quota_names_and_keeps_them_text(self) -> None:
        for name in ("tokens/acme", "tokens/b $(touch ran)", "tokens/c:d=e", "tokens/dé f"):
            self.client.consume(name, 1)
        self.assert_completes({
            "allot query tokens/a": "cme ", "allot run jobs 1 tokens/a": "cme ",
            "allot reserve jobs tokens/a": "", "allot replay --quota=jo": "bs ",
            "allot query tokens/b": r"\ \$\(touch\ ran\) ", r"allot query tokens/b\ ": r"\$\(touch\ ran\) ",
            "allot query tokens/c:d": "=e ", 'allot query "tokens/b': "", "allot query 'tokens/d": "é f' ",
            f"allot --socket {self.folder}/absent query jo": ""})
        self.assertFalse((self.folder / "ran").exists())

    def test_a_job_has_the_terminal_and_ctrl_c_ends_the_script_around_it(self) -> None:
        (self.folder / "script").write_text("""
            allot run jobs 1 -- sh -c 'read -r line; echo "<$line>"; exec sleep 100'
            touch went_on""")
        os.write(self.terminal, b"bash script\n")
        eventually(lambda: self.client.query("jobs").reserved == 1)
        self.assertEqual(self.type("typed\n"), "typed")
        os.write(self.terminal, b"\x03")
        eventually(lambda: self.client.query("jobs").reserved == 0)
        self.assertEqual(self.type("printf '\\74%s\\76\\n' $?\n"), "130")
        self.assertFalse((self.folder / "went_on").exists())
