"""One module for each family of jobs. Peers import it too, so lacunar is imported late."""
