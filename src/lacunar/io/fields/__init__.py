"""What the name of a field means, and how its text becomes ids, numbers or times."""
