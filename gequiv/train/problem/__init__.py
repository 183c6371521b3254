"""What is minimised: a batch of rows, a model, the terms of its loss and a penalty."""
