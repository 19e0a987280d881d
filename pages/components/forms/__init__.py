"""The forms and pickers that pages share."""
