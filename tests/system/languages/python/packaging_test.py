import os
import re
import shutil
import sys
import unittest

import allot
from rig import SOURCE, WithDaemon


class Packaging(WithDaemon):
    def test_pip_installs_from_a_git_url_with_no_index(self) -> None:
        # The repository is made from the source archive, which has nothing of the daemon.
        archive = self.output_of(
            sys.executable, "-Bc", "import sys; sys.path.insert(0, 'client/python/backend');"
            "import allot_build; print(allot_build.build_sdist(sys.argv[1]))",
            self.folder, cwd=SOURCE).strip()
        self.output_of("tar", "--no-same-owner", "-xf", archive)
        repository = self.folder / archive.removesuffix(".tar.gz")
        self.environment = {"PATH": os.defpath, "HOME": str(self.folder), "ALLOT_SOCKET": str(self.socket),
                            "PIP_NO_INDEX": "1", "CMAKE_BUILD_TYPE": "None"}
        self.output_of("sh", "-ec", "git init; git add .; git -c user.name=a -c user.email=a@b commit -m c",
                       cwd=repository)
        self.output_of(sys.executable, "-m", "venv", "--without-pip", "venv")
        self.output_of(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install",
                       f"git+file://{repository}")
        shutil.rmtree(repository)

        self.assertEqual(self.output_of("venv/bin/python", "-c", """
import allot, importlib.metadata
allot.connect().reserve('tokens/acme', 60).commit(25)
print(importlib.metadata.version('allot'))""").strip(), allot.__version__)
        self.assert_usage("tokens", 25, 0)
        package, = self.folder.glob("venv/lib/*/site-packages/allot")
        self.assertTrue((package / "py.typed").exists() and (package / "_native.pyi").exists())
        needed = self.output_of("objdump", "-p", package / "_native.abi3.so").split("NEEDED")[1:]
        self.assertLessEqual({line.split()[0].partition(".")[0] for line in needed if "ld-linux" not in line},
                             {"libc", "libm", "libgcc_s", "libstdc++"})

    @unittest.skipUnless(shutil.which("stubtest"), "it needs mypy")
    def test_the_stubs_match_the_native_module(self) -> None:
        self.output_of(sys.executable, "-B", "-m", "mypy.stubtest", "allot._native")


class Manual(WithDaemon):
    config = """quota = [{name = "tokens/*", limit = 9000}]
                meter = [{name = "tokens", unit = "token"}]
                price = [{meter = "tokens", version = "a", unit_price = "2"}]"""

    def test_its_programs_run(self) -> None:
        page = (SOURCE / "docs/reference/python.md").read_text()
        for program in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            self.output_of(sys.executable, "-Bc", program)
        self.assert_usage("tokens/acme", 2500, 0)
