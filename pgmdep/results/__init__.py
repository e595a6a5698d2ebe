"""What the verbs return: numbers with their names put back."""
