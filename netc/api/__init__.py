"""The functions behind the commands. Each raises `netc.Error` for a fault of the user's."""
