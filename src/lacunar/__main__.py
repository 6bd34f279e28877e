"""`python -m lacunar`."""

import sys

from lacunar.cli.app import run

sys.exit(run())
