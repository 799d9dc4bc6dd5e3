"""Finds OpenNI2 and loads its Python bindings, which predate both Debian's layout and Python 3.13."""

import ctypes
import os
import sysconfig
from pathlib import Path
from typing import Any

from worktop.models.errors import WorktopError

_NAMES = ("libOpenNI2.so.0", "libOpenNI2.so")


def find_library(directory: Path | None) -> Path:
    """In `directory` alone, if there is one."""
    system = [f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/usr/lib64", "/usr/lib", "/usr/local/lib"]
    folders = [directory] if directory else filter(None, [os.environ.get("OPENNI2_REDIST"), *system])
    paths = [Path(folder, name) for folder in folders for name in _NAMES]
    for path in paths:
        if path.is_file():
            return path
    raise WorktopError(
        "OpenNI2 is missing: install the package libopenni2-0, or set camera.openni_directory to where it "
        f"is. Tried {', '.join(map(str, paths))}"
    )


def load_openni(directory: Path | None) -> Any:
    """The `openni2` module, initialized. It lists devices now, and never again in this process."""
    library = find_library(directory)
    from openni import utils

    _mend_enumerations(utils.CEnumMeta)
    from openni import openni2

    openni2._dll_name = library.name
    try:
        openni2.initialize(str(library.parent))
    except utils.InitializationError as error:
        raise WorktopError(f"{' '.join(str(error).split())}; install the package libopenni2-0") from error
    return openni2


def _mend_enumerations(metaclass: Any) -> None:
    """The bindings make members in `__new__`, but since 3.13 ctypes finishes a class only in `__init__`."""
    base: Any = type(ctypes.c_int)

    def add_members(enumeration: Any, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        base.__init__(enumeration, name, bases, namespace)
        for member in namespace.get("_names_", {}):
            setattr(enumeration, member, enumeration(namespace[member]))

    metaclass.__new__ = staticmethod(lambda *arguments: base.__new__(*arguments))
    metaclass.__init__ = add_members
