"""Builds the wheel with CMake. It needs only the standard library, so pip needs no index to run it."""

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

PACKAGES = ("g++ cmake make pkg-config python3-dev libxxhash-dev nlohmann-json3-dev libboost1.81-dev"
            " (on Debian 13, libboost-dev)")
SOURCES = ("CMakeLists.txt", "README.md", "pyproject.toml", "docs/reference/python.md", "client", "shm")
LEFT_OUT = ("/__pycache__", "/client/envoy", "/client/go", "/client/node")


def _version() -> str:
    return str(re.findall(r"project\(allot VERSION (\S+)", Path("CMakeLists.txt").read_text("utf-8"))[0])


def _metadata() -> bytes:
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    fields = [("Metadata-Version", "2.1"), ("Name", project["name"]), ("Version", _version()),
              ("Summary", project["description"]), ("Requires-Python", project["requires-python"]),
              *(("Classifier", line) for line in project["classifiers"]),
              ("Description-Content-Type", "text/markdown")]
    head = "".join(f"{name}: {value}\n" for name, value in fields)
    return f"{head}\n".encode() + Path(project["readme"]).read_bytes()


def _compile(build: str) -> dict[str, bytes]:
    if shutil.which("cmake") is None:
        sys.exit(f"allot: there is no cmake. On Debian: apt-get install {PACKAGES}")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    for step in (["-S", ".", "-B", build, "-DALLOT_CLIENT_ONLY=ON", "-DALLOT_PYTHON=ON",
                  f"-DPython3_EXECUTABLE={sys.executable}", "-DCMAKE_MODULE_LINKER_FLAGS_INIT=-s"],
                 ["--build", build, "--target", "allot_python", "--parallel", jobs]):
        if subprocess.run(["cmake", *step]).returncode != 0:
            sys.exit(f"allot: the build failed. On Debian it needs: apt-get install {PACKAGES}")
    return {f"allot/{path.name}": path.read_bytes() for path in sorted(Path(build, "python/allot").iterdir())}


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def _describe() -> tuple[str, str, dict[str, bytes]]:
    """The wheel's name, its metadata's folder, and that folder's files."""
    tag = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    info = f"allot-{_version()}.dist-info"
    wheel = f"Wheel-Version: 1.0\nGenerator: allot_build\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {f"{info}/METADATA": _metadata(), f"{info}/WHEEL": wheel.encode()}
    return f"allot-{_version()}-{tag}.whl", info, files


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    _, info, files = _describe()
    Path(metadata_directory, info).mkdir()
    for name, content in files.items():
        Path(metadata_directory, name).write_bytes(content)
    return info


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    wheel_name, info, metadata = _describe()
    with tempfile.TemporaryDirectory() as build:
        files = _compile(build) | metadata
    record = "".join(_record_line(name, content) for name, content in files.items()) + f"{info}/RECORD,,\n"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w") as wheel:
        for name, content in (files | {f"{info}/RECORD": record.encode()}).items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that a build can be repeated
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    root = f"allot-{_version()}"
    with tarfile.open(Path(sdist_directory, f"{root}.tar.gz"), "w:gz") as archive:
        for source in SOURCES:
            archive.add(source, f"{root}/{source}",
                        filter=lambda entry: None if entry.name.endswith(LEFT_OUT) else entry)
        metadata = _metadata()
        entry = tarfile.TarInfo(f"{root}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{root}.tar.gz"
