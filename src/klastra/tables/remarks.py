"""What the user is told of rows that are no data, or may be none. Pieces add theirs up."""

from collections.abc import Iterator
from dataclasses import dataclass

_MOST_CLOSING = 6


@dataclass(frozen=True)
class Remarks:
    blank: int = 0
    closing: tuple[tuple[str, str], ...] = ()
    """The place of each row of totals or footer, and which it is."""
    doubtful: int = 0
    first_doubtful: str = ""

    def __add__(self, other: "Remarks") -> "Remarks":
        return Remarks(
            self.blank + other.blank,
            self.closing + other.closing,
            self.doubtful + other.doubtful,
            self.first_doubtful or other.first_doubtful,
        )

    def of_file(self, name: str | None) -> "Remarks":
        ending = f" of {name}" if name else ""
        closing = tuple((place + ending, content) for place, content in self.closing)
        first = self.first_doubtful and self.first_doubtful + ending
        return Remarks(self.blank, closing, self.doubtful, first)

    def notes(self) -> Iterator[str]:
        if self.blank:
            yield f"Blank rows, which were not clustered: {self.blank:,}."
        for place, content in self.closing[:_MOST_CLOSING]:
            yield f"{place[0].upper()}{place[1:]} holds {content} and was not clustered."
        if more := len(self.closing[_MOST_CLOSING:]):
            yield f"Further totals and footers, which were not clustered: {more:,}."
        if self.doubtful:
            yield (
                f"Rows labelled as totals but clustered like any other: {self.doubtful:,}, "
                f"the first on {self.first_doubtful}. Remove them if they are sums."
            )
