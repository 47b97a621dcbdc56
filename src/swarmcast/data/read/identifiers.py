"""Recognition of column names that denote an identifier or a status."""

import re

_ID_NAME = re.compile(
    r"(?:^| )(?:ids?|uuid|entity|meter|register|channel|sensor|tag|tagname|device|serial|site|station|turbine|wtg"
    r"|inverter|plant|asset|circuit|feeder|mpan|mprn|nmi|ean|duid|obis|parameter|variable|metric|series|location"
    r"|zähler|zählpunkt|kanal|compteur)(?: (?:name|number|no|nr|code|key))?$|^name$|编号$"
)
_STATUS_NAME = re.compile(
    r"status|statut|qualit|flag|estimat|valid|revision|version|alarm|error|fault|comment|remark|note|状态"
    r"|(?:^| )(?:state|mode|qc|condition)(?: |$)"
)


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_status_name(name: str) -> bool:
    """Return whether the column `name` denotes the status or quality of a reading."""
    return bool(_STATUS_NAME.search(_split_words(name)))


def is_id_name(name: str) -> bool:
    """Return whether the column `name` denotes an identifier, such as entity_id or MeterNumber."""
    return bool(_ID_NAME.search(_split_words(name))) and not is_status_name(name)
