"""Reading a survey: which field is what, and the answers as a table of indicators."""
