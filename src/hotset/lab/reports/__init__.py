"""One analysis, shown three ways: on a terminal, as JSON, and as a page."""
