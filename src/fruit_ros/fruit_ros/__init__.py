"""What every fruitpose node shares."""
