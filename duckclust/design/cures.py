"""What a refusal of a text column tells its user to do."""

from duckclust.sqltext import identifier, literal


class Cures:
    """These suit a column of a table; a file's reader has its own."""

    def as_numbers(self, column: str) -> str:
        return f"convert it first, as with TRY_CAST({self.quoted(column)} AS DOUBLE)"

    def as_missing(self, column: str, word: str) -> str:
        return self.as_numbers(column)

    def as_category(self, column: str) -> str:
        return f"pass categorical := {literal([column])}"

    def as_dates(self, column: str) -> str:
        return f"convert it first, with {self.quoted(column)}::DATE or strptime"

    def choose_mark(self, column: str) -> str:
        return "say which, with read_csv(..., decimal_separator := ',') or read_csv(..., thousands := ',')"

    def respell(self, column: str) -> str:
        return "spell them alike with replace(), and cast the column to DOUBLE"

    @staticmethod
    def quoted(column: str) -> str:
        return column if column.isidentifier() else identifier(column)


IN_A_TABLE = Cures()
