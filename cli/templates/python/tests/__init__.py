"""Lets the tests import the driver, and the bindings that `geass drivers build` writes."""

import sys
from pathlib import Path

PROJECT = Path(__file__).parent.parent
if not (PROJECT / "target/bindings").is_dir():
    sys.exit("run `geass drivers build` first")
sys.path[:0] = [str(PROJECT / "src"), str(PROJECT / "target/bindings")]
