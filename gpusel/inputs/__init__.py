"""What callers pass in, checked and put in the forms that the engine takes."""
