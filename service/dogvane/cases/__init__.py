"""Late labels: predictions that wait for one, the labels, and their deadlines."""
