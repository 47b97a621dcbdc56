"""Model selection, training and back-testing, from settings and series to forecasters and their scores."""
