"""`python -m benchmarks.proxy` is the comparison of delays."""

import cyclopts

from benchmarks.proxy.delay import main

cyclopts.run(main)
