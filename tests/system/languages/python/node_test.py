"""The Node client, installed as a user installs it. `node` and `npm` come from the PATH.

Express comes from `npm install --prefix tests/system/languages/node`.
"""

import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import allot
from rig import PATIENCE, SOURCE, WithDaemon, eventually
from scenarios import WithScenarios

TESTS = SOURCE / "tests/system/languages/node"
MANIFEST = json.loads((SOURCE / "package.json").read_text())
EXAMPLES = re.findall(r"```js\n(.*?)```", (SOURCE / "docs/reference/node.md").read_text(), re.DOTALL)


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    """npm is offline and has an empty cache, which shows that the package needs no download."""
    environment = os.environ | {"npm_config_offline": "true", "npm_config_cache": str(folder / "npm-cache"),
                                "npm_config_audit": "false", "npm_config_update_notifier": "false",
                                "CXXFLAGS": "-O0 -Werror"} | variables
    result = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True,
                            timeout=3 * PATIENCE)
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def install(folder: Path, source: str) -> None:
    (folder / "package.json").write_text("{}")
    run(folder, "npm", "install", source)


def install_archive(folder: Path) -> None:
    archive = run(folder, "npm", "pack", "--silent", SOURCE).strip()
    install(folder, f"./{archive}")


def driver(folder: Path) -> list[str]:
    folder = folder / "node"
    folder.mkdir(parents=True)
    install_archive(folder)
    return ["node", str(shutil.copy(TESTS / "driver.js", folder))]


PROJECT = Path()
DRIVER: list[str] = []


def setUpModule() -> None:
    global PROJECT, DRIVER
    DRIVER = driver(Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())))
    PROJECT = Path(DRIVER[1]).parent
    for name in ("express", "express4"):
        (PROJECT / "node_modules" / name).symlink_to((TESTS / "node_modules" / name).resolve(strict=True))


class Suite(unittest.TestCase):
    def test_the_suite_passes_on_the_installed_package(self) -> None:
        for file in TESTS.glob("*.js"):
            shutil.copy(file, PROJECT)
        for file in sorted(PROJECT.glob("*.test.js")):
            with self.subTest(file.name):
                self.assertRegex(run(PROJECT, "node", "--test-reporter=tap", file), r"# pass [1-9]")

    def test_the_package_has_the_librarys_version_and_its_declarations(self) -> None:
        self.assertEqual(MANIFEST["version"], allot.__version__)
        for entry in (".", "./express"):
            self.assertTrue((PROJECT / "node_modules/allot" / MANIFEST["exports"][entry]["types"]).exists())

    def test_a_missing_library_is_explained(self) -> None:
        with self.assertRaisesRegex(AssertionError, "set PKG_CONFIG_PATH"):
            run(PROJECT, "npm", "rebuild", "allot", PKG_CONFIG_PATH="", PKG_CONFIG_LIBDIR=str(PROJECT))


class Manual(WithDaemon):
    config = 'quota = [{name = "tokens/*", limit = 1_000_000, window = "day"}]'

    def run_first_example(self, project: Path) -> None:
        (project / "first.mjs").write_text(EXAMPLES[0])
        self.environment.pop("LD_LIBRARY_PATH", None)
        self.assertEqual(self.output_of("node", project / "first.mjs"), "998750\n")
        self.assert_usage("tokens/acme", 1250, 0)

    def test_the_first_example_runs_from_an_archive(self) -> None:
        self.run_first_example(PROJECT)

    def test_the_first_example_runs_from_a_git_url(self) -> None:
        # A repository of its own has the changes that are not committed yet.
        repository, project = self.folder / "repository", self.folder / "project"
        shutil.copytree(SOURCE / "client/node", repository / "client/node",
                        ignore=shutil.ignore_patterns("node_modules"))
        shutil.copy(SOURCE / "package.json", repository)
        run(repository, "sh", "-ec", "git init; git add .; git -c user.name=a -c user.email=a@b commit -m c")
        project.mkdir()
        install(project, f"git+file://{repository}")
        shutil.rmtree(repository)
        self.run_first_example(project)

    def test_the_express_example_serves(self) -> None:
        (PROJECT / "server.mjs").write_text(EXAMPLES[1])
        self.environment["PORT"] = "0"
        server = self.start("node", PROJECT / "server.mjs", stdout=subprocess.PIPE)
        assert server.stdout is not None
        connection = http.client.HTTPConnection("127.0.0.1", int(server.stdout.readline()), timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("POST", "/chat", headers={"X-Tenant": "a/b"})
        response = connection.getresponse()
        self.assertEqual(response.read(), b"Hello there\n")
        self.assertEqual(response.headers["X-RateLimit-Remaining"], "995904")
        eventually(lambda: self.client.query("tokens/a%2Fb").reserved == 0)
        self.assert_usage("tokens/a%2Fb", 3, 0)


class Scenarios(WithScenarios):
    def test_node(self) -> None:
        self.play_with(DRIVER)
