"""Detection, parsing and repair of timestamps, with their time zones and interval labels."""
