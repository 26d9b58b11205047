"""Names from logs, made safe to show."""


def printable(text: str) -> str:
    """So that they cannot steer a terminal or break an encoder."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "?" for char in text)
