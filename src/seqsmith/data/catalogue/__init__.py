"""Public data sets, and the recipes that train on them."""
