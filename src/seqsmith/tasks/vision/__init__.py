"""What the tasks on pictures and videos share."""
