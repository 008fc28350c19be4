"""Builds turbkern's extension with CMake and ninja. CMAKE_ARGS passes options; see CMakeLists.txt for them."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        options = [
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}",
            f"-DPython_EXECUTABLE={sys.executable}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        jobs = ["--parallel", str(self.parallel)] if self.parallel else []
        # A cached configuration would name the ninja of an isolated build environment that no longer exists.
        subprocess.run(
            ["cmake", "-S.", f"-B{self.build_temp}", "-GNinja", "-UCMAKE_MAKE_PROGRAM", *options], check=True
        )
        subprocess.run(["cmake", "--build", self.build_temp, *jobs], check=True)


setup(ext_modules=[Extension("turbkern._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
