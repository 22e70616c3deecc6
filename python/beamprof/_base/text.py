def printable(text: str) -> str:
    """Text from the target, with all that a terminal or a line-based file would act on escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
