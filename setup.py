"""Builds the Python package with CMake, with the libraries inside it."""

import os
import re
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
# An editable install uses the package that CMake assembles in its build folder, whose modules are links.
EDITABLE = "build-pip/editable" if "editable_wheel" in sys.argv else None
if EDITABLE:
    (ROOT / EDITABLE / "python").mkdir(parents=True, exist_ok=True)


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
        folder, target = (
            (str(ROOT / EDITABLE), "harmonium-python") if EDITABLE else (self.build_temp, "install")
        )
        self.spawn(["cmake", "--fresh", "-S", str(ROOT), "-B", folder, *definitions])
        self.spawn(["cmake", "--build", folder, "--parallel", jobs, "--target", target])

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    version=re.findall(r"project\(harmonium VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text())[0],
    packages=[],
    package_dir={"": f"{EDITABLE}/python"} if EDITABLE else {},
    ext_modules=[Extension("harmonium._native", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
    options={"build": {"build_base": "build-pip"}},
)
