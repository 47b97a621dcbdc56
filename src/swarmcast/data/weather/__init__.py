"""Reading of weather forecast files and their alignment to a series' clock."""
