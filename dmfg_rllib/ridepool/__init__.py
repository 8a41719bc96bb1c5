"""Ride-pool matching: cities, the fleet simulator and the dispatchers that do not learn."""
