import sys

from amp_isaac.cli.main import main

sys.exit(main())
