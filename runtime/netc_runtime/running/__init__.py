"""`netc run`: from the files and texts that a user names to printed and saved results."""
