"""Runs the commands that the manual shows, page by page, against a real daemon."""

import gzip
import hashlib
import re
import shutil

from rig import SOURCE, WithDaemon

# The commands of these pages install or build things, and the tests of what they install run them.
TUTORIALS = [SOURCE / "docs" / name
             for name in ("README.md", "guides/limits.md", "guides/billing.md", "guides/business.md")]
ELSEWHERE = {"README.md", "c.md", "containers.md", "operations.md", "python.md", "testing.md"}
TOKEN = "a-token-for-the-manual"
EVENT = ('{"specversion":"1.0","id":"r-17","source":"gateway","type":"tokens","subject":"acme",'
         '"time":"2024-09-03T10:00:00Z","data":{"quantity":"1250"}}\n')
EXPORT = ("day_start,project,key,model,input_tokens,cached_tokens,output_tokens\n"
          "1725357600,acme,k1,small,1200.0,5,300\n")
FILES = {
    "usage.jsonl": EVENT,
    "bill.csv": "Id,Account,Start,GB,Region\n1,acme,2024-09-03 10:00,2.5,eu\n",
    "trace.csv": "ContextTokens,GeneratedTokens\n100,20\n",
    "Makefile": "test:\n\ttrue\n",
    "files/acme/report": "some bytes",
    "scan.sh": f'#!/bin/sh\nexec sh "{SOURCE}/docs/examples/scan.sh" "${{1:-files}}"\n',
}


def scripts_in(page: str) -> list[str]:
    """Each sh block whole, and the lines of each console block that were typed."""
    return [body if kind == "sh" else "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", body, re.M))
            for kind, body in re.findall(r"^```(sh|console)\n(.*?)^```", page, re.M | re.S)]


class Manual(WithDaemon):
    config = f"""
        quota = [{{name = "tokens/*", limit = "1M"}}, {{name = "requests/*", rate = "100/s"}},
                 {{name = "calls/*", limit = 4, kind = "concurrency"}}, {{name = "disk/*", limit = "1GB"}},
                 {{name = "jobs", limit = 2, kind = "concurrency"}}, {{name = "memory", limit = "8GiB"}}]
        meter = [{{name = "tokens", unit = "token"}}, {{name = "input", unit = "token"}},
                 {{name = "output", unit = "token"}},
                 {{name = "egress", unit = "GB", dimensions = ["region"]}}]
        price = [{{meter = "tokens", version = "a", unit_price = "1"}},
                 {{meter = "input", version = "a", unit_price = "1"}},
                 {{meter = "output", version = "a", unit_price = "1"}},
                 {{meter = "egress", version = "a", unit_price = "1"}}]
        billing = {{idle_after = "1ms"}}
        http = {{port = 0}}
        [[principal]]
        name = "reader"
        token_sha256 = "{hashlib.sha256(TOKEN.encode()).hexdigest()}"
        scopes = ["reserve", "ingest"]
        quotas = ["tokens"]
        tenants = ["*"]
        sources = ["*"]"""

    def test_every_command_works(self) -> None:
        for name, text in FILES.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        (self.folder / "export.csv.gz").write_bytes(gzip.compress(EXPORT.encode()))
        (self.folder / "scan.sh").chmod(0o755)
        self.ask("ingest", "usage.jsonl")
        self.environment["TOKEN"] = TOKEN
        ours = {
            r"http://127\.0\.0\.1:8780": self.ask("status")["http"],
            r"\bcurl\b": "curl --silent --fail-with-body --noproxy '*'",
            r"\br[0-9a-f]{11}-0-1\b": self.ask("reserve", "tokens/acme", "4096", "--ttl", "1h")["id"],
            r"req-17'": "req-18'",
            r"/var/lib/allot|\bDIR\b": "data",
            r"/backups/": "",
            r"/srv/files": "files",
        }
        scripts = [script for page in sorted((SOURCE / "docs").glob("*/*.md"))
                   if page.name not in ELSEWHERE and page not in TUTORIALS
                   for script in scripts_in(page.read_text())]
        self.assertGreater(len(scripts), 15)
        for script in sorted(scripts, key=lambda script: "salvage" in script):
            for theirs, replacement in ours.items():
                script = re.sub(theirs, replacement, script)
            if "salvage" in script:
                self.stop_daemon()
            with self.subTest(script):
                self.assertNotIn("://", script.replace(ours[r"http://127\.0\.0\.1:8780"], ""))
                self.output_of("bash", "-euo", "pipefail", "-c", script)

    def test_each_tutorial_prints_what_it_shows(self) -> None:
        for page in TUTORIALS:
            text = page.read_text()
            self.stop_daemon()
            shutil.rmtree(self.folder / "data")
            self.config = re.findall(r"```toml\n(.*?)```", text, re.S)[0]
            self.write_config()
            self.start_daemon()
            typed = "".join(re.findall(r"```console\n(.*?)```", text, re.S))
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", typed, re.M):
                output = self.output_of("bash", "-euc", command)
                for line in shown.splitlines():
                    self.assertIn(line, output, command)

    def test_each_link_and_source_path_leads_somewhere(self) -> None:
        for page in [*SOURCE.glob("*.md"), *(SOURCE / "docs").rglob("*.md")]:
            text = page.read_text()
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page}: {path}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                    anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                    self.assertIn(anchor, anchors, page)
            for path in re.findall(r"`((?:base|billing|cli|client|daemon|shm|tests)/[\w/.]+)`", text):
                self.assertTrue((SOURCE / path).exists(), f"{page}: {path}")
