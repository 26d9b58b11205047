"""Names from logs made safe to show, and numbers as every report spells them."""


def printable(text: str) -> str:
    """So that they cannot steer a terminal or break an encoder."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "?" for char in text)


def one_line(text: str, most: int) -> str:
    line = " ".join(text[: most * 20].split())
    return printable(line if len(line) <= most else line[: most - 1] + "…")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def money(dollars: float, of: float = 0) -> str:
    """A part `of` a sum has as many decimals as the sum."""
    return f"${dollars:.4f}" if 0 < max(dollars, of) < 0.1 else f"${dollars:,.2f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600)):
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(round(seconds / 60), "minute")
