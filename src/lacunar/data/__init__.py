"""Tables, their labels, and the readers that make them."""
