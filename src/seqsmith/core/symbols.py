"""The control symbols. They are ids without any spelling, so no text can be mistaken for one."""

PAD, START, END, UNKNOWN = range(4)
CONTROL_SYMBOLS = 4
