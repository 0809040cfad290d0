"""What everything shares: errors, arrays for three libraries, rows, moments and neighbours."""
