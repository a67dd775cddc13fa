"""Train a policy, or play one with test=True. The same as `amp-isaac train`."""

import sys

from amp_isaac.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
