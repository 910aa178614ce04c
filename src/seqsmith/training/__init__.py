"""The one trainer. It knows no task."""
