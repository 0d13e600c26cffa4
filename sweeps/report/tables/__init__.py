"""Tables: their columns, and their forms for the terminal, a spreadsheet and a paper."""
