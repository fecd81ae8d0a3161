"""setuptools, with the installed packages in sight: pip hides them, and the build needs their PyTorch."""

import site

for folder in [*site.getsitepackages(), site.getusersitepackages()]:
    site.addsitedir(folder)

from setuptools.build_meta import *  # noqa: E402, F403
