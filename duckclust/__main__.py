import sys

from duckclust.cli.main import program

sys.exit(program())
