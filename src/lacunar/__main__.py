"""`python -m lacunar`."""

import sys

from lacunar.cli.app import main

sys.exit(main())
