"""Detection, parsing and averaging of compass directions, which wrap around at 360 degrees."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import compress

import numpy as np

_DIRECTION_NAME = re.compile(
    r"dir(?!ect(?!ion)|t)|(?<![a-z])(wd|yaw|dd)(?![a-z])|azimuth|heading|bearing|vane|wind.?deg|nacelle.?(pos|ang)"
    r"|richt[ui]ng|direc+i[oó]n|风向",
    re.IGNORECASE,
)
_DISPERSION_NAME = re.compile(r"std|(?<![a-z])sd(?![a-z])|dev|sigma|err|rad(iation)?\b|irrad|标准差", re.IGNORECASE)
# Here "dir" is direct radiation: ICON's ASWDIR_S, WRF's SWDDIR, ECMWF's fdir, and any name with a unit of irradiance.
_DIRECT_RADIATION = re.compile(
    r"(swd?|lw|ssr?|sol(ar)?|vis|nir|rad)[ _]?dir|(?<![a-z])c?[fc]dir|dir[ _]?(sw|rad|irr|sol|norm|hor|flux)"
    r"|(?<![a-z])[kmw]?[wj]h?[ /]?m(\^|\*\*)?[-⁻]?[2²]",
    re.IGNORECASE,
)
_ROMANCE_NAME = re.compile(r"direc+i[oó]n|dire[cç][aã]o|direzione|(?<![a-z])vi?ento?(?![a-z])", re.IGNORECASE)

SECTOR_DEGREES = 22.5
MAX_UNPARSED_FRACTION = 0.05  # of the cells of a column of compass points
MIN_SECTORS = 6  # that make a column a direction whatever its name; fewer may be regions or set points
_COMPASS_POINTS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")
_DEGREES_BY_POINT = frozendict(
    {point: index * SECTOR_DEGREES for index, point in enumerate(_COMPASS_POINTS)}
    # Chinese names east or west first.
    | {"EN": 45.0, "ES": 135.0, "WS": 225.0, "WN": 315.0, "NEN": 22.5, "EEN": 67.5, "EES": 112.5, "SES": 157.5}
    | {"SWS": 202.5, "WWS": 247.5, "WWN": 292.5, "NWN": 337.5}
)
_ABBREVIATIONS = frozendict(
    {"NORTH|NORD|北": "N", "SOUTH|S[UÜ]D|Z|南": "S", "EAST|OST|东": "E", "WEST|西": "W", r"ERLY|[\s_.-]|风": ""}
)
_NO_DIRECTION = re.compile(r"c|calm|var(iable)?|vrb|静风|无持续风向", re.IGNORECASE)


def is_direction(name: str, values: np.ndarray) -> bool:
    """Return whether the column `name` is named like a direction and holds degrees, or holds compass sectors."""
    if _DISPERSION_NAME.search(name) or _DIRECT_RADIATION.search(name):
        return False
    if not _DIRECTION_NAME.search(name):
        return _has_sector_values(values[:1000]) and _has_sector_values(values)
    measured = values[~np.isnan(values)]
    # Radians and sector numbers stay below 36. A few outliers are tolerated.
    return bool(len(measured) and np.abs(measured).max() > 36 and np.mean(np.abs(measured - 90) > 270.5) < 0.02)


def _has_sector_values(values: np.ndarray) -> bool:
    sectors = np.unique(values[~np.isnan(values)]) / SECTOR_DEGREES
    return len(sectors) >= MIN_SECTORS and bool(np.isin(sectors, range(len(_COMPASS_POINTS))).all())


def parse_compass_points(
    name: str, texts: Sequence[str], counts: np.ndarray | None = None, was_direction: bool = False
) -> np.ndarray | None:
    """Return the degrees of distinct `texts` such as SSE or North-West, or None if they are labels.

    A calm gives NaN, as does other text that is rare by its `counts`. `was_direction` says that the column `name` was
    read as degrees before, so that one point is enough.
    """
    points = [unicodedata.normalize("NFKC", text).upper() for text in texts]
    for pattern, letter in _ABBREVIATIONS.items():
        points = [re.sub(pattern, letter, point) for point in points]
    # O is east in German and Dutch, and west in the Romance languages, which have E for east.
    is_romance = bool(_ROMANCE_NAME.search(name))
    degrees = np.array(
        [_DEGREES_BY_POINT.get(point.replace("O", "W" if is_romance else "E"), np.nan) for point in points]
    )
    if np.isnan(degrees).all() or (not is_romance and {"E", "O"} <= set("".join(compress(points, degrees >= 0)))):
        return None
    is_unparsed = np.isnan(degrees) & [not _NO_DIRECTION.fullmatch(text) for text in texts]
    if np.average(is_unparsed, weights=counts) > MAX_UNPARSED_FRACTION:
        return None
    return degrees if was_direction or _DIRECTION_NAME.search(name) or _has_sector_values(degrees) else None


def compute_mean_direction(sines: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Return the circular mean in degrees from summed `sines` and `cosines`.

    Rounding makes the mean of 350 and 10 equal 0 instead of 360.
    """
    return np.degrees(np.arctan2(sines, cosines)).round(9) % 360
