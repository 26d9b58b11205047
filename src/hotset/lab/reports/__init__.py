"""One analysis, shown three ways: on a terminal, as JSON, and as a page.

The terminal and the page lay out the same `Section`s, so every word and figure is made once.
"""
