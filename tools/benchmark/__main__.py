import sys
from pathlib import Path

if __name__ == "__main__":
    if not __package__:  # run as a folder, which Python puts on the path in place of its parent
        sys.path[0] = str(Path(__file__).resolve().parents[1])
    from benchmark.command import main

    sys.exit(main())
