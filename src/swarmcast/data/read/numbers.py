"""Parsing of cells as numbers: decimal and thousands separators, units, Booleans and missing-value words."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.read.table import (
    Table,
    factorize_text,
    get_sample_indices,
    to_mask,
    to_raw_text,
    to_text_chunks,
    to_trimmed_text,
)
from swarmcast.errors import InputError

# In a categorical column "None" or "NA" may be a label, so only `BLANK_WORDS` are missing there.
BLANK_WORDS = {"", "-", "--", "---", "–", "—", "?", "nan", "-nan", "n/a", "#n/a", "null", "<na>", "nat", "\\n"}
MISSING_WORDS = BLANK_WORDS | {
    *("na", "n.a.", "n.a", "n/e", "n.v.", "k.a.", "#nv", "nd", "n.d.", "none", "nil", "missing", "no data", "nodata"),
    *("unavailable", "unknown", "bad", "bad input", "i/o timeout", "comm fail", "intf shut", "pt created", "scan off"),
    *(".", "..", "...", "…", "/", "//", "*", "***", "----", "#value!", "#div/0!", "#ref!", "#num!", "缺测", "无", "空"),
}
BOOLEAN_WORDS = frozendict(
    dict.fromkeys(["true", "yes", "y", "t", "on", "wahr", "ja", "vrai", "oui", "是"], 1.0)
    | dict.fromkeys(["false", "no", "n", "f", "off", "falsch", "nein", "faux", "non", "否"], 0.0)
)

_CELL_PATTERN = (
    r"^(?:'|=\")?(?P<open>\(?)(?P<sign>[-+]?)(?P<currency>[$€£¥￥]?) ?(?P<inner_sign>-?)"
    r"(?P<digits>(?:\d(?:[\d.,'’ ]*\d)?[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?)(?P<trailing_sign>-?) ?"
    r"(?P<unit>(?:[A-Za-z%‰°º℃µμ$€£元][A-Za-z/²³°€$]{0,7}[23]?)?)(?P<close>\)?)\"?$"
)
NUMBER_PATTERN = re.compile(_CELL_PATTERN.replace("[-+]?)(?P<cur", "[-+−–]?)(?P<cur").replace(" ", r"\s"))
_AMBIGUOUS_PATTERN = r"^[1-9]\d{0,2}[.,]\d{3}$"  # in 1.234 the point could separate decimals or thousands
_POINT_PATTERN = r"^(?:(?:\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?)(?:[eE][-+]?\d+)?$"
_PATTERNS_BY_DECIMAL = frozendict(
    {".": _POINT_PATTERN, ",": _POINT_PATTERN.replace("[,'", "[.'").replace(r"(?:\.\d*)", r"(?:,\d*)")}
)
_SAMPLE_SIZE = 300  # cells from which the decimal separator is inferred; more are more reliable but slower


class AmbiguousFormatError(InputError):
    """A file has two valid interpretations. Another file of the same series may resolve the ambiguity."""


@dataclass(kw_only=True)
class ParsedNumbers:
    """The numbers in one column of one table."""

    values: np.ndarray
    diagnostics: Counter[str] = field(default_factory=Counter)  # counts of missing cells, by cause
    is_text: np.ndarray | None = None  # the cells that are neither numbers nor missing
    unit: str = ""
    decimal: str | None = None  # the decimal separator, if the cells have one


class NumberParser:
    """Parser for the columns of one table.

    A column's decimal separator is `decimal` if that is set. Otherwise it is inferred from the column's cells, then
    from the other columns, and then `fallback_decimal` applies.
    """

    def __init__(
        self, table: Table, missing_words: Sequence[str], decimal: str | None, fallback_decimal: str | None
    ) -> None:
        self.table = table
        self.missing_words = {word.strip().lower() for word in missing_words}
        self.decimal = decimal
        self.fallback_decimal = fallback_decimal

    def parse_column(self, name: str) -> ParsedNumbers:
        """Return the numbers in the column `name`."""
        column = self.table.cells[name]
        if pd.api.types.is_numeric_dtype(column.dtype):
            return ParsedNumbers(values=column.to_numpy(np.float64, na_value=np.nan))
        if column.dtype != object:
            return self._parse_text(name, column)
        # Cells that a spreadsheet stores as numbers have no separators to interpret.
        is_number = _is_native_number(column)
        numbers = self._parse_text(name, column.mask(is_number))
        native_values = column.where(is_number).to_numpy(np.float64, na_value=np.nan)
        numbers.values = np.where(is_number, native_values, numbers.values)
        return numbers

    def _parse_text(self, name: str, column: pd.Series) -> ParsedNumbers:
        if self.decimal != ",":
            with suppress(pa.ArrowInvalid):
                return self._cast_text(name, column)
        text = to_trimmed_text(column)
        groups = _extract_groups(text)
        digits = groups["digits"]
        decimal = self.decimal or self._infer_decimal(name, digits)
        is_valid = to_mask(pc.match_substring_regex(digits, _PATTERNS_BY_DECIMAL[decimal or "."]))
        is_valid &= to_mask(pc.equal(pc.utf8_length(groups["open"]), pc.utf8_length(groups["close"])))
        thousands_separators = "[.'’ ]" if decimal == "," else "[,'’ ]"
        digits = pc.replace_substring_regex(pc.if_else(is_valid, digits, None), thousands_separators, "")
        magnitudes = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy(zero_copy_only=False)
        sign_masks = [
            to_mask(pc.is_in(groups[key], pa.array(["-", "("])))
            for key in ("open", "sign", "inner_sign", "trailing_sign")
        ]
        numbers = ParsedNumbers(values=np.where(np.any(sign_masks, axis=0), -magnitudes, magnitudes), decimal=decimal)
        self._parse_units(name, groups, numbers)
        self._parse_words(text, numbers)
        return numbers

    def _cast_text(self, name: str, column: pd.Series) -> ParsedNumbers:
        """Parse floating-point literals in one pass. Raise `pyarrow.ArrowInvalid` if a cell has another format."""
        sample = to_raw_text(column.iloc[:_SAMPLE_SIZE])
        pc.cast(sample, pa.float64())  # fail early
        text = to_text_chunks(column)
        values = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
        decimal = self.decimal or _detect_decimal(_extract_groups(sample)["digits"])
        if decimal is None and pc.any(pc.match_substring(text, ".")).as_py():
            decimal = self._infer_decimal(name, pc.utf8_ltrim(to_raw_text(column), "+-"))
        if decimal == ",":
            raise pa.ArrowInvalid("The points are thousands separators.")
        missing_word_count = int(np.isnan(values).sum()) - text.null_count
        return ParsedNumbers(values=values, diagnostics=Counter(words=missing_word_count), decimal=decimal)

    def _infer_decimal(self, name: str, digits: pa.Array) -> str | None:
        """Return the decimal separator of `digits`, or None if no value depends on it."""
        is_ambiguous = to_mask(pc.match_substring_regex(digits, _AMBIGUOUS_PATTERN))
        if (decimal := _detect_decimal(digits)) or not is_ambiguous.any():
            return decimal
        example = digits[int(is_ambiguous.argmax())].as_py()
        separator = "." if "." in example else ","
        # Among cells that all have three decimals, 987 would have been written 987.000.
        integers = digits.filter(pc.match_substring_regex(digits, r"^[1-8]\d\d$"))
        if is_ambiguous.sum() >= 20 and len(integers.unique()) >= 3:
            return "," if separator == "." else "."
        delimiter = self.table.metadata.get("delimiter")
        if separator == "." and delimiter == ",":
            return "."
        if decimal := self._detect_table_decimal() or self.fallback_decimal:
            return decimal
        if separator == "." and delimiter != ";" and "sheet" not in self.table.metadata:
            return "."
        raise AmbiguousFormatError(
            f"In the column {name!r}, {example!r} ({self.table.describe_row(is_ambiguous.argmax())}) could mean "
            f"{example.replace(separator, '')} or about {float(example.replace(',', '.')):.1f}. "
            "Set the decimal separator: `decimal='.'` or `decimal=','`."
        )

    def _detect_table_decimal(self) -> str | None:
        """Return the decimal separator on which the text columns of the table agree, if any."""
        sample = self.table.cells.iloc[get_sample_indices(len(self.table), _SAMPLE_SIZE)]
        columns = [column[~_is_native_number(column)] for _, column in sample.items() if column.dtype.kind in "OU"]
        separators = {_detect_decimal(_extract_groups(to_trimmed_text(column))["digits"]) for column in columns} - {
            None
        }
        return separators.pop() if len(separators) == 1 else None

    def _parse_units(self, name: str, groups: dict[str, pa.Array], numbers: ParsedNumbers) -> None:
        """Record in `numbers` the unit that most cells have. Without one, cells such as 2a and 3b are text."""
        empty_separator = pa.scalar("", groups["unit"].type)
        units, cell_units = factorize_text(
            pc.binary_join_element_wise(groups["currency"], groups["unit"], empty_separator)
        )
        counts = np.bincount(cell_units[~np.isnan(numbers.values)], minlength=len(units))
        unit_indices = [index for index, unit in enumerate(units) if unit and counts[index]]
        unit_indices.sort(key=counts.__getitem__)
        # A single "12x" among numbers without a unit is a typing error.
        if unit_indices and 2 * counts[unit_indices[-1]] > counts.sum():
            numbers.unit = units[unit_indices.pop()]
            if unit_indices:
                raise InputError(
                    f"The column {name!r} mixes {numbers.unit!r} with {units[unit_indices[-1]]!r} "
                    f"({self.table.describe_row((cell_units == unit_indices[-1]).argmax())}). "
                    "Write all its values in one unit."
                )
        numbers.values[np.isin(cell_units, unit_indices)] = np.nan

    def _parse_words(self, text: pa.Array, numbers: ParsedNumbers) -> None:
        """Classify the unparsed cells of `numbers`, in place, as missing, infinite, Boolean or text."""
        rows = np.flatnonzero(np.isnan(numbers.values) & to_mask(text.is_valid()))
        words, word_indices = factorize_text(pc.utf8_lower(text.take(rows)))
        is_missing = np.array([word in MISSING_WORDS or word in self.missing_words for word in words], bool)
        is_missing = is_missing[word_indices]
        is_infinite = np.array([word.lstrip("+-") in ("inf", "infinity", "∞") for word in words], bool)[word_indices]
        numbers.values[rows[is_infinite]] = np.inf
        # "OFF" among measurements is text; it is a Boolean only beside other Booleans.
        is_binary = np.isin(numbers.values[np.isfinite(numbers.values)], (0, 1)).all()
        booleans = np.array([BOOLEAN_WORDS.get(word, np.nan) for word in words])[word_indices]
        if is_binary and (~np.isnan(booleans[~is_missing])).sum() >= 0.98 * (~is_missing).sum():
            is_word = ~is_missing & ~is_infinite
            numbers.values[rows[is_word]] = booleans[is_word]
        numbers.diagnostics["words"] = int(is_missing.sum())
        numbers.is_text = np.zeros(len(text), bool)
        numbers.is_text[rows] = ~is_missing & np.isnan(numbers.values[rows])


def _is_native_number(column: pd.Series) -> np.ndarray:
    return np.array([isinstance(cell, Real | np.bool_) for cell in column], bool)


def _extract_groups(text: pa.Array) -> dict[str, pa.Array]:
    """Return the named groups of `_CELL_PATTERN` for each cell, with nulls where it does not match."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "^[−–‐]", "-")
    matches = pc.extract_regex(text, _CELL_PATTERN)
    return {group.name: values for group, values in zip(matches.type, matches.flatten(), strict=True)}


def _detect_decimal(digits: pa.Array) -> str | None:
    """Return the decimal separator under which more of `digits` are well-formed numbers, or None for a tie."""
    point_count, comma_count = (
        to_mask(pc.match_substring_regex(digits, _PATTERNS_BY_DECIMAL[separator])).sum() for separator in ".,"
    )
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","
