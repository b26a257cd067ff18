"""What is done with a model or a result once it exists."""
