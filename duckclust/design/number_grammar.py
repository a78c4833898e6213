"""How numbers and dates are written as text.

The patterns of numbers go into exported SQL, so they keep to what every engine's regular expressions share: no
backslash, flag or named class.
"""

_MARKERS = "na|n/a|n[.]a[.]|nan|null|missing|[+-]?inf(inity)?|#n/a|#div/0!|#value!|#ref!|#num!|#null!"
MISSING = f"^((?i:{_MARKERS})|None|[\\\\]N|[.]{{1,3}}|--?|[?\u2013\u2014]|)$"  # A `none` may as well be a zero.

PADDING = " \t\r\n\u00a0\u202f\u2009"
SPACERS = " '\u2019\u00a0\u202f\u2009"  # Thousands separators that cannot be decimal marks.
NEGATIVE = "^[^0-9]*[(\u2212-].*$"  # Accountants put a negative amount in parentheses.

_SIGNS = "$€£¥₩₹₽₺₪₫₱₦฿￥￦원円元"
_CODES = "USD|EUR|GBP|JPY|CNY|KRW|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|TRY|kr|zł|Kč|Ft"
CURRENCY = f"(US|R|C|A)[$]|[{_SIGNS}]|{_CODES}"

# Every character that may stand before or after a number's digits.
AFFIXES = "".join(sorted(set(f"{PADDING}{_SIGNS}{_CODES}%()+-\u2212") - {"|"}))

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*[.]?"
_DAYS = (
    r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?\.?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    rf"\d\d?[ -]{_MONTH}[ -](\d\d){{1,2}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
DATE = rf"^({'|'.join(_DAYS)})([ T]\d\d?:\d\d.*)?$"


def separators(mark: str) -> str:
    """What may separate thousands, beside this decimal mark."""
    return ("," if mark == "." else ".") + SPACERS


def digits(mark: str) -> str:
    """An unsigned number with this decimal mark. Thousands may be grouped in threes, or in India's way."""
    grouped = f"[1-9][0-9]{{0,2}}([{separators(mark)}][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    return f"(({grouped}{lakhs}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]{{1,3}})?"


def number(mark: str) -> str:
    """A whole text that is a number, with any sign, currency or percent sign."""
    space, sign = f"[{PADDING}]*", "[+\u2212-]"
    before, after = f"(({CURRENCY}){space})?", f"({space}({CURRENCY}|%))?"
    opening = f"({sign}{space}{before}|{before}{sign}?)"
    bracketed = f"{before}[(]{before}{digits(mark)}{after}[)]{after}"
    return f"^{space}({opening}{digits(mark)}{after}|{bracketed}){space}$"
