"""`python -m turbulence` is the `turbulence` command."""

import sys

from turbulence.cli import main

if __name__ == "__main__":
    sys.exit(main())
