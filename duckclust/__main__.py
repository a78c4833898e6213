import sys

from duckclust.cli.main import main

sys.exit(main())
