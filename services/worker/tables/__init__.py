"""Writing the tables of datasets, models, graphs and loads, each change in one transaction."""
