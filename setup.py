"""Builds the Python package with CMake, with the libraries inside it."""

import os
import re
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()


class BuildWithCMake(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        settings = {
            "Python_EXECUTABLE": sys.executable,
            "CMAKE_INSTALL_PREFIX": Path(self.build_lib).resolve(),
            "HARMONIUM_PYTHON": "ON",
            "HARMONIUM_PYTHON_FOLDER": ".",
            **{f"HARMONIUM_{part}": "OFF" for part in ("BUILD_TESTS", "BUILD_PROGRAMS", "INSTALL", "MPI")},
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(min(8, len(os.sched_getaffinity(0)))))
        self.spawn(["cmake", "--fresh", "-S", str(ROOT), "-B", self.build_temp, *definitions])
        self.spawn(["cmake", "--build", self.build_temp, "--parallel", jobs, "--target", "install"])


setup(
    version=re.findall(r"project\(harmonium VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text())[0],
    packages=[],
    ext_modules=[Extension("harmonium._native", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
    options={"build": {"build_base": "build-pip"}},
)
