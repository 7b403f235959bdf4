import sys

from worldmodel.cli import program

sys.exit(program())
