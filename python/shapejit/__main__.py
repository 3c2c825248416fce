"""The shapejit command, which is a program inside the package."""

import os
import signal
import sys
from pathlib import Path

from shapejit import _native


def main() -> None:
    """Replace this process with the command."""
    package = Path(_native.__file__).parent
    # The command finds NVIDIA's wheels beside the package. Only Python knows of those elsewhere on its path.
    if not (package.parent / "nvidia" / "cu13").is_dir():
        for toolkit in (Path(folder, "nvidia", "cu13") for folder in sys.path if os.path.isabs(folder)):
            if toolkit.is_dir() and toolkit.parents[1].name.endswith("-packages"):
                os.environ.setdefault("CUDA_PATH", str(toolkit))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = package / "bin" / "shapejit"
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"shapejit: {program} did not start ({error.strerror}); install the package again")


if __name__ == "__main__":
    main()
