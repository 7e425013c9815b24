"""Study readers, scan preparation and the simulator."""
