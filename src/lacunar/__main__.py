"""`python -m lacunar`."""

import sys

from lacunar.cli import main

sys.exit(main())
