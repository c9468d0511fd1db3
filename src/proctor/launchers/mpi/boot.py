"""The script that starts a supervisor. It imports proctor from the file that `shipping` packs.

Running a zip file would import `runpy`, and much else with it.
"""

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Importer:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._version, self._modules = marshal.loads(file.read())

    def find_spec(self: "Any", name: str, *_: object, **__: object) -> "Any":
        return type(sys.__spec__)(name, self, is_package=True) if name in self._modules else None

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        source, bytecode = self._modules[module.__name__]
        is_same_python = sys.hexversion == self._version
        exec(marshal.loads(bytecode) if is_same_python else source, vars(module))


if __name__ == "__main__":
    sys.meta_path.insert(0, Importer(sys.argv[0].rpartition("/")[0] + "/modules"))
    from proctor.launchers.mpi import supervisor

    supervisor.main()
