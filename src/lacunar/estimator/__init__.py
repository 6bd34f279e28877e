"""What all estimators share: parameters, the recommender contract and model files."""
