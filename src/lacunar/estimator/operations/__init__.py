"""What is done with a fitted recommender beside asking it for lists."""
