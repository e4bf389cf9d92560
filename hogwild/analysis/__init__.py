"""What the data allow: column statistics, the conflict graph, plans and bounds."""
