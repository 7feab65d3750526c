"""`python -m dlr_compile` is `dlr-compile`."""

import sys

from dlr_compile._cli import main

if __name__ == "__main__":
    sys.exit(main())
