import re
from pathlib import Path


def documented(page, function):
    """A function from a page's examples, so that the tests run what readers copy."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    (code,) = (c for c in re.findall(r"```python\n(.*?)```", text, re.S) if f"def {function}(" in c)
    names = {}
    exec(code, names)
    return names[function]
