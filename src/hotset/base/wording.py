"""Numbers in words, the same wherever they are shown."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "no price"
    return f"{'-' * (amount < 0)}${abs(amount):,.{4 if 0 < abs(amount) < 0.01 else 2}f}"
