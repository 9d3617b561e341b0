"""Writing the tables of datasets, models and graphs, each change in one transaction."""
