"""A change is offered again in the places that are like those where it was made."""
