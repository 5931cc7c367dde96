"""`python -m trellium` is the `trellium` command."""

import sys

from trellium.cli import main

sys.exit(main())
