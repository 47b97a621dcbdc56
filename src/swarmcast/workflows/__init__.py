"""The verbs: inspect, fit, compare and update."""
