"""The plots and the page of correspondence analysis and sparse SVD. They load matplotlib."""
