"""Detection of sensor faults, turbine stops and changes of unit."""
